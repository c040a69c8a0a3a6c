// Compares any two of a photo's pictures under one zoom, and says what each is.

import { downloadOf } from "./api.js";
import { cameraOf, fit, move } from "./camera.js";
import { $, fillSelect, remembered, set } from "./dom.js";
import { keepPreviewFresh } from "./previews.js";
import { Sheet } from "./sheet.js";
import { chosenPhoto, currentResult, state, taskOf, update } from "./store.js";
import { arrivalOf, labelOf, percent, warningsOf } from "./words.js";

const SIDES = { left: "original", right: "present" }; // and what each shows until the user picks
const sheets = Object.fromEntries(Object.keys(SIDES).map((side) => [side, new Sheet($(side).firstChild, drawViewer)]));

export function drawViewer() {
  const photo = chosenPhoto();
  set($("empty"), { hidden: Boolean(photo) });
  set($("no-picture"), { textContent: !photo || photo.arrived ? "" : (photo.error ?? `${arrivalOf(photo)}…`) });
  for (const id of ["sides", "viewer", "tools", "help"]) set($(id), { hidden: !photo?.arrived });
  if (!photo?.arrived) return;
  const choices = choicesFor(photo),
    shown = shownOf(photo, choices),
    finest = Math.max(shown.left.finest, shown.right.finest),
    isPreviewing = keepPreviewFresh(photo);
  for (const side in SIDES) {
    const { id, result, kind } = shown[side],
      isLoaded = sheets[side].draw(photo, { ...shown[side], finest });
    fillSelect($(`${side}-choice`), choices, id);
    set($(`${side}-save`), {
      hidden: kind !== "result" || state.offline,
      ...(result && { href: downloadOf(result), title: result.name }),
    });
    set($(`${side}-busy`), {
      textContent: id === "present" && isPreviewing ? "Making a preview…" : isLoaded ? "" : "Loading…",
    });
  }
  drawHelp(shown.right);
  const split = String(remembered.get("split") ?? 50);
  set($("split"), { value: split });
  $("viewer").style.setProperty("--split", `${split}%`);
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
    original = { id: "original", label: "Original", kind: "original", source: photo.id, size, finest: 1 };
  const ofResult = (result) => {
    const label = labelOf(result, photo) + (result.current ? "" : " (other settings)"),
      finest = result.size[0] / photo.width;
    const own = { id: result.id, label, kind: "result", source: result.id, size: result.size, finest, result };
    const map = {
      ...own,
      id: `${result.id} map`,
      label: `Where references helped, in white: ${label}`,
      kind: "map",
      size,
    };
    return result.settings.references.length ? [own, map] : [own];
  };
  const finished = photo.results.filter((result) => result.state === "done").flatMap(ofResult),
    done = finished.find((choice) => choice.result.current);
  const preview = photo.preview?.current && photo.preview.state === "done" ? photo.preview : null;
  const resized = photo.settings.width || photo.settings.height ? ", before resizing" : "";
  const label = preview
    ? `Preview of a part${resized}: ${labelOf(preview, photo)}`
    : "Original, until the present settings have run";
  const finest = taskOf(photo.settings).enlarges ? photo.settings.scale : 1;
  const present = done
    ? { ...done, label: `${done.label} (present settings)` }
    : { ...original, label, preview, finest };
  return [original, { ...present, id: "present" }, ...finished];
}

// A pick on the right lasts only until there is something newer to show there.
const occasionOf = (photo, side) =>
  side === "left"
    ? ""
    : JSON.stringify([photo.settings, photo.references.map(({ id }) => id), currentResult(photo)?.id]);

function shownOf(photo, choices) {
  const find = (id) => choices.find((choice) => choice.id === id);
  const picked = (side) => {
    const pick = remembered.get(`${side} ${photo.id}`);
    if (pick && pick.occasion !== occasionOf(photo, side)) return remembered.set(`${side} ${photo.id}`, null);
    return find(pick?.id);
  };
  return Object.fromEntries(Object.entries(SIDES).map(([side, usual]) => [side, picked(side) ?? find(usual)]));
}

function pick(side, id) {
  const photo = chosenPhoto();
  remembered.set(`${side} ${photo.id}`, { id, occasion: occasionOf(photo, side) });
  drawViewer();
}

const nowShown = () => shownOf(chosenPhoto(), choicesFor(chosenPhoto()));

for (const side in SIDES) $(`${side}-choice`).oninput = (event) => pick(side, event.target.value);
$("show-map").onclick = () => {
  const { kind, result } = nowShown().right;
  pick("right", kind === "map" ? result.id : `${result.id} map`);
};
$("split").oninput = (event) => {
  remembered.set("split", Number(event.target.value));
  drawViewer();
};
$("zoom-in").onclick = () => move({ factor: 1.5 });
$("zoom-out").onclick = () => move({ factor: 1 / 1.5 });
$("fit").onclick = fit;
$("actual").onclick = () => {
  const { left, right } = nowShown();
  move({ factor: Math.max(left.finest, right.finest) / devicePixelRatio / cameraOf(chosenPhoto()).zoom });
};
new ResizeObserver(() => update()).observe($("viewer"));
