// Shows the dust that was found over the original, and lets the user paint in a miss or rub out a mistake.

import { newId } from "./api.js";
import { cameraOf, cornerOf } from "./camera.js";
import { paint, unpaint } from "./commands.js";
import { $, keyed, set } from "./dom.js";
import { shownFields } from "./fields.js";
import { Sheet } from "./sheet.js";
import { chosenPhoto, state, update } from "./store.js";

const MOST_POINTS = 500; // of one stroke; a longer one goes on as the next
const controls = $("brush").elements,
  found = new Sheet($("found"), update);
let stroke = null; // the one that is being drawn

export const canBrush = (photo) => shownFields(photo.settings).strokes && photo.arrived && photo.frames === 1;
export const isBrushing = (photo) => state.brushing && canBrush(photo);
export const isPainting = () => isBrushing(chosenPhoto()) && controls.tool.value !== "move";

// Says whether the marks are there.
export function drawBrush(photo) {
  for (const id of ["brush", "mask"]) set($(id), { hidden: !isBrushing(photo) });
  $("viewer").classList.toggle("painting", isPainting());
  $("viewer").style.setProperty("--brush", `${controls.size.value}px`);
  if (!isBrushing(photo)) return true;
  const { left, top } = cornerOf(photo);
  $("strokes").setAttribute("transform", `translate(${left} ${top}) scale(${cameraOf(photo).zoom})`);
  keyed($("strokes"), [...photo.strokes, ...(stroke ? [stroke] : [])], makeLine, (line, { points }) =>
    line.setAttribute("points", [points[0], ...points].join(" ")),
  );
  set($("unpaint"), { disabled: !photo.strokes.length });
  return found.draw(photo, { kind: "dust", source: photo.id, size: [photo.width, photo.height], finest: 1 });
}

function makeLine({ erases, width }) {
  const line = document.createElementNS("http://www.w3.org/2000/svg", "polyline");
  line.setAttribute("stroke", erases ? "#000" : "#fff");
  line.setAttribute("stroke-width", width);
  return line;
}

// `at` is given from the viewer's middle, in pixels of the screen.
export function extendStroke(at) {
  const { x, y, zoom } = cameraOf(chosenPhoto()),
    tenths = (value) => Math.round(10 * value) / 10,
    point = [tenths(x + at[0] / zoom), tenths(y + at[1] / zoom)];
  const width = Math.max(1, tenths(controls.size.value / zoom));
  stroke ??= { id: newId(), erases: controls.tool.value === "erase", width, points: [] };
  const last = stroke.points.at(-1);
  if (last && Math.hypot(point[0] - last[0], point[1] - last[1]) < width / 4) return;
  if (stroke.points.push(point) < MOST_POINTS) return update();
  endStroke();
  extendStroke(at);
}

export function endStroke(isKept = true) {
  const ended = stroke;
  stroke = null;
  if (ended && isKept) paint(chosenPhoto(), ended);
  else if (ended) update();
}

$("brush").oninput = () => update();
$("unpaint").onclick = () => unpaint(chosenPhoto(), chosenPhoto().strokes.at(-1));
$("open-brush").onclick = () => {
  update({ brushing: true });
  $("viewer").focus({ preventScroll: true });
  $("picture").scrollIntoView({ block: "nearest" }); // with the brush's controls, which a phone has far above
};
$("close-brush").onclick = () => update({ brushing: false });
