// Compares any two of a photo's pictures under one zoom, and previews the present settings where no result has them.

import { cameraOf, fit, move, regionInView } from "./camera.js";
import { $, clamp, fillSelect, set } from "./dom.js";
import { Sheet } from "./sheet.js";
import { act, chosenPhoto, currentResult, state, update } from "./store.js";
import { whatMade } from "./words.js";

const SIDES = { left: "original", right: "present" }; // and what each shows until the user picks
const PREVIEW_DELAY = 300;
const sheets = Object.fromEntries(Object.keys(SIDES).map((side) => [side, new Sheet($(side).firstChild, drawViewer)]));
const picked = new Map();
let asked = "",
  timer;

const scaleOf = ({ settings }) => (settings.task === "upscale" ? settings.scale : 1);

export function drawViewer() {
  const photo = chosenPhoto(),
    canShow = Boolean(photo && !photo.error);
  set($("empty"), { hidden: Boolean(photo) });
  for (const id of ["sides", "viewer", "tools"]) set($(id), { hidden: !canShow });
  if (!canShow) return;
  const choices = choicesFor(photo),
    shown = shownOf(photo, choices),
    finest = Math.max(shown.left.finest, shown.right.finest);
  for (const side in SIDES) {
    fillSelect($(`${side}-choice`), choices, shown[side].id);
    sheets[side].draw(photo, { ...shown[side], finest });
  }
  $("viewer").style.setProperty("--split", `${$("split").value}%`);
  keepPreviewFresh(photo);
}

function choicesFor(photo) {
  const original = { id: "original", label: "Original", kind: "original", scale: 1, finest: 1 };
  const ofResult = (result) => {
    const own = {
      id: result.id,
      label: whatMade(result),
      kind: "result",
      result: result.id,
      scale: result.scale,
      finest: result.scale,
    };
    const map = {
      ...own,
      id: `${result.id} map`,
      label: `Taken from references, in white: ${own.label}`,
      kind: "map",
      scale: 1,
    };
    return result.settings.references.length ? [own, map] : [own];
  };
  const result = currentResult(photo),
    preview = photo.preview?.current && photo.preview.state === "done" ? photo.preview : null;
  const label = preview ? `Preview of a part: ${whatMade(preview)}` : "Original, until the present settings have run";
  const present =
    result?.state === "done" ? ofResult(result)[0] : { ...original, label, preview, finest: scaleOf(photo) };
  const finished = photo.results.filter((other) => other.state === "done").flatMap(ofResult);
  return [
    original,
    { ...present, id: "present", label: present.result ? `Present settings: ${present.label}` : label },
    ...finished,
  ];
}

function shownOf(photo, choices) {
  const find = (id) => choices.find((choice) => choice.id === id);
  return Object.fromEntries(
    Object.entries(SIDES).map(([side, usual]) => [side, find(picked.get(photo.id + side)) ?? find(usual)]),
  );
}

function keepPreviewFresh(photo) {
  const [left, top, width, height] = regionInView(photo),
    { zoom } = cameraOf(photo);
  const side = Math.ceil(
    clamp(Math.max($("viewer").clientWidth, $("viewer").clientHeight) / zoom + 32, 32, scaleOf(photo) > 1 ? 256 : 512),
  );
  const crop = { x: (left + width / 2) / photo.width, y: (top + height / 2) / photo.height, side };
  const [x, y, across, down] = photo.preview?.region ?? [];
  const isCovered =
    photo.preview?.current && x <= left && y <= top && x + across >= left + width && y + down >= top + height;
  const result = currentResult(photo),
    isNeeded = !state.offline && !isCovered && (!result || result.state === "queued");
  const wanted = isNeeded ? JSON.stringify([photo.id, photo.settings, photo.references, crop]) : "";
  if (wanted === asked) return;
  asked = wanted;
  clearTimeout(timer);
  if (wanted) timer = setTimeout(() => act("POST", `/${photo.id}/preview`, crop), PREVIEW_DELAY);
}

for (const side in SIDES) {
  $(`${side}-choice`).onchange = (event) => {
    picked.set(chosenPhoto().id + side, event.target.value);
    drawViewer();
  };
}
$("split").oninput = drawViewer;
$("zoom-in").onclick = () => move({ factor: 1.5 });
$("zoom-out").onclick = () => move({ factor: 1 / 1.5 });
$("fit").onclick = fit;
$("actual").onclick = () => {
  const photo = chosenPhoto(),
    { left, right } = shownOf(photo, choicesFor(photo));
  move({ factor: Math.max(left.finest, right.finest) / devicePixelRatio / cameraOf(photo).zoom });
};
new ResizeObserver(() => update({})).observe($("viewer"));
