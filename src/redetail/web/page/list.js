// The list of photos, and what is done to all of them.

import { thumbnailOf } from "./api.js";
import { cancel, forget, needsRun, remove, run, undo } from "./commands.js";
import { $, element, image, keyed, removeButton, set } from "./dom.js";
import { asShown } from "./fields.js";
import { choose, chosenPhoto, currentResult, hasUnsent, isActive, state } from "./store.js";
import { filesOf, isAwaited } from "./uploads.js";
import { arrivalOf, describe, fileSize, nameOf, shownProgress, stageOf, troubleOf, warningsOf } from "./words.js";

const isDone = (photo) => currentResult(photo)?.state === "done";

export function drawList() {
  const { photos } = state,
    chosen = chosenPhoto();
  keyed($("photos"), photos, makeRow, (row, photo) => fillRow(row, photo, photo === chosen));
  const done = photos.filter(isDone).length,
    failed = photos.filter(troubleOf).length,
    awaited = photos.flatMap(filesOf).filter(isAwaited).length;
  const totals = [
    photos.length && `${done} of ${photos.length} done`,
    failed && `${failed} failed`,
    awaited && `${awaited} to add`,
  ];
  set($("totals"), { textContent: totals.filter(Boolean).join(", ") });
  set($("run-all"), { disabled: !photos.some(needsRun) });
  set($("cancel-all"), { hidden: !photos.some((photo) => photo.results.some(isActive)) });
  set($("download-all"), { hidden: !done || state.offline || hasUnsent(), textContent: `Download all (${done})` });
  set($("clear"), { hidden: !photos.length });
  drawDisk();
}

function drawDisk() {
  const { disk, removals } = state,
    last = removals.at(-1);
  set($("disk"), { textContent: disk?.used ? `${fileSize(disk.used)} on disk` : "" });
  set($("removed"), { hidden: !last });
  if (!last) return;
  set($("undo"), { textContent: `Undo removing ${last.label}` });
  set($("undo-time"), { textContent: `You can undo for ${Math.ceil(last.seconds)} s more.` });
  set($("forget"), { textContent: `Free ${fileSize(disk.removed)} now` });
}

// A file that has not arrived, or cannot be read, has no picture.
export function fillThumbnail(node, file) {
  if (file.arrived && !node.firstElementChild) node.replaceChildren(image({ src: thumbnailOf(file), loading: "lazy" }));
  if (!file.arrived) set(node, { textContent: file.error ? "!" : "…" });
}

function makeRow(photo) {
  const lines = [element("b"), element("small", { className: "recipe" }), element("small"), element("progress")];
  const parts = [element("span", { className: "thumbnail", ariaHidden: "true" }), element("span", {}, ...lines)];
  const card = element("button", { className: "card", onclick: () => choose(photo.id) }, ...parts);
  return element(
    "li",
    {},
    card,
    removeButton("Remove", () => removeRow(photo.id)),
  );
}

function fillRow(row, photo, isChosen) {
  const job = photo.results.find((result) => result.state === "running") ?? photo.results.find(isActive),
    [name, recipe, standing, progress] = row.firstChild.lastChild.children,
    [kind, textContent] = standingOf(photo, job);
  // Tab stops only at the chosen photo; the arrow keys reach the others.
  for (const button of row.children) set(button, { tabIndex: isChosen ? 0 : -1 });
  set(row.firstChild, { ariaCurrent: String(isChosen) });
  fillThumbnail(row.firstChild.firstChild, photo);
  set(name, { textContent: nameOf(photo) });
  set(row.lastChild, { ariaLabel: `Remove ${nameOf(photo)}` });
  set(recipe, {
    hidden: Boolean(photo.error),
    textContent: describe(job?.settings ?? asShown(photo)),
  });
  set(standing, { className: `standing ${kind}`, textContent });
  set(progress, { hidden: job?.state !== "running", value: job ? shownProgress(job) : 0 });
}

function standingOf(photo, job) {
  if (troubleOf(photo)) return ["failed", troubleOf(photo).replace(`${photo.name}: `, "Failed: ")];
  const awaited = filesOf(photo).find(isAwaited);
  if (awaited) return ["", arrivalOf(awaited) + (job ? ", then restoring" : "")];
  if (job) return ["", stageOf(job)];
  if (isDone(photo)) return warningsOf(currentResult(photo)).length ? ["warned", "Done, with a warning"] : ["", "Done"];
  return ["", photo.results.length ? "Settings changed" : "Not restored yet"];
}

function removeRow(id) {
  const index = state.photos.findIndex((photo) => photo.id === id),
    next = state.photos[index + 1] ?? state.photos[index - 1];
  if (next && id === chosenPhoto().id) choose(next.id);
  remove([{ id }]);
}

$("photos").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const next = state.photos[state.photos.indexOf(chosenPhoto()) + step];
  if (!next) return;
  event.preventDefault();
  choose(next.id);
  $("photos").querySelector("[aria-current=true]").focus();
};
$("run-all").onclick = () => run(state.photos);
$("cancel-all").onclick = () => cancel(state.photos);
$("clear").onclick = () => remove(state.photos);
$("undo").onclick = () => undo(state.removals.at(-1));
$("forget").onclick = () => forget(state.removals);
