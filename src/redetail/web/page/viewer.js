// Compares any two of a photo's pictures under one zoom, and says what each is.

import { downloadOf } from "./api.js";
import { drawBrush, isBrushing } from "./brush.js";
import { cameraOf, fit, move } from "./camera.js";
import { $, fillSelect, remembered, set } from "./dom.js";
import { asShown } from "./fields.js";
import { drawPlayer, framed, frameOf } from "./player.js";
import { keepPreviewFresh, previewOf } from "./previews.js";
import { Sheet } from "./sheet.js";
import { chosenPhoto, state, update } from "./store.js";
import { arrivalOf, labelOf, percent, warningsOf } from "./words.js";

const SIDES = { left: "original", right: "present" }; // and what each shows until the user picks
const sheets = Object.fromEntries(Object.keys(SIDES).map((side) => [side, new Sheet($(side).firstChild, drawViewer)]));

export function drawViewer() {
  const chosen = chosenPhoto();
  set($("empty"), { hidden: Boolean(chosen) });
  set($("no-picture"), { textContent: !chosen || chosen.arrived ? "" : (chosen.error ?? `${arrivalOf(chosen)}…`) });
  set($("picture"), { hidden: !chosen?.arrived });
  if (!chosen?.arrived) return;
  const photo = framed(chosen),
    choices = choicesFor(photo),
    shown = shownOf(photo, choices),
    finest = Math.max(shown.left.finest, shown.right.finest),
    split = isBrushing(photo) ? 100 : (remembered.get("split") ?? 50);
  for (const id of ["sides", "handle", "line"]) set($(id), { hidden: isBrushing(photo) });
  set($("split"), { value: String(split) });
  $("viewer").style.setProperty("--split", `${split}%`);
  drawHelp(shown.right);

  const span = [shown.left.id === "present" ? 0 : split / 100, shown.right.id === "present" ? 1 : split / 100],
    isPreviewing = keepPreviewFresh(photo, span),
    hasMarks = drawBrush(photo);
  const areLoaded = Object.keys(SIDES).map((side) => {
    const { id, result, kind } = shown[side],
      isLoaded = sheets[side].draw(photo, { ...shown[side], finest });
    fillSelect($(`${side}-choice`), choices, id);
    set($(`${side}-save`), {
      hidden: kind !== "result" || state.offline,
      ...(result && { href: downloadOf(result), title: result.name }),
    });
    const waits = [
      side === "left" && !hasMarks && "Finding dust…",
      id === "present" && isPreviewing && "Making a preview…",
      !isLoaded && !photo.isPlaying && "Loading…",
    ];
    set($(`${side}-busy`), { textContent: waits.find(Boolean) ?? "" });
    return isLoaded;
  });
  drawPlayer(photo, areLoaded.every(Boolean), drawViewer);
}

function drawHelp({ result, preview, kind }) {
  const shares = (result?.helped_by ?? []).filter(([, share]) => share > 0.002);
  const warnings = warningsOf(result ?? preview);
  set($("help"), { hidden: !shares.length && !warnings.length });
  set($("helped"), { textContent: shares.map(([name, share]) => `${name} helped in ${percent(share)}`).join("; ") });
  set($("warning"), { textContent: warnings.join("\n") });
  set($("show-map"), { hidden: !shares.length, textContent: kind === "map" ? "Show the result" : "Show where" });
}

function choicesFor(photo) {
  const size = [photo.width, photo.height],
    original = {
      id: "original",
      label: "Original",
      kind: "original",
      source: photo.id,
      frame: photo.frame,
      size,
      finest: 1,
    };
  const ofResult = (result) => {
    const label = labelOf(result, photo) + (result.current ? "" : " (other settings)"),
      place = frameOf(result, photo),
      finest = place.size[0] / photo.width;
    const own = { id: result.id, label, kind: "result", source: result.id, ...place, finest, result };
    const map = {
      ...own,
      id: `${result.id} map`,
      label: `#${result.number} Where references helped, in white`,
      kind: "map",
      size,
    };
    return result.settings.references.length && photo.frames === 1 ? [own, map] : [own];
  };
  const finished = photo.results.filter((result) => result.state === "done").flatMap(ofResult),
    done = finished.find((choice) => choice.result.current);
  const preview = previewOf(photo)?.state === "done" ? photo.preview : null,
    { width, height, scale: finest } = asShown(photo);
  const resized = width || height ? ", before resizing" : "";
  const label = preview
    ? `Preview of a part${resized}: ${labelOf(preview, photo)}`
    : "Original, until the present settings have run";
  const present = done
    ? { ...done, label: `${done.label} (present settings)` }
    : { ...original, label, preview, finest };
  return [original, { ...present, id: "present" }, ...finished];
}

// A pick on the right lasts only until there is something newer to show there.
function occasionOf({ settings, references, strokes, results }, side) {
  const newest = results.findLast((result) => result.state === "done");
  return side === "left" ? "" : JSON.stringify([settings, references.map(({ id }) => id), strokes.length, newest?.id]);
}

function shownOf(photo, choices) {
  const find = (id) => choices.find((choice) => choice.id === id);
  const picked = (side) => {
    if (isBrushing(photo)) return find("original");
    const pick = remembered.get(`${side} ${photo.id}`);
    if (pick && pick.occasion !== occasionOf(photo, side)) return remembered.set(`${side} ${photo.id}`, null);
    return find(pick?.id);
  };
  return Object.fromEntries(Object.entries(SIDES).map(([side, usual]) => [side, picked(side) ?? find(usual)]));
}

function pick(side, id) {
  const photo = chosenPhoto();
  remembered.set(`${side} ${photo.id}`, { id, occasion: occasionOf(photo, side) });
  update();
}

const nowShown = () => shownOf(chosenPhoto(), choicesFor(framed(chosenPhoto())));

for (const side in SIDES) $(`${side}-choice`).oninput = (event) => pick(side, event.target.value);
$("show-map").onclick = () => {
  const { kind, result } = nowShown().right;
  pick("right", kind === "map" ? result.id : `${result.id} map`);
};
$("split").oninput = (event) => {
  remembered.set("split", Number(event.target.value));
  update();
};
$("zoom-in").onclick = () => move({ factor: 1.5 });
$("zoom-out").onclick = () => move({ factor: 1 / 1.5 });
$("fit").onclick = fit;
$("actual").onclick = () => {
  const { left, right } = nowShown();
  move({ factor: Math.max(left.finest, right.finest) / devicePixelRatio / cameraOf(framed(chosenPhoto())).zoom });
};
new ResizeObserver(() => update()).observe($("viewer"));
