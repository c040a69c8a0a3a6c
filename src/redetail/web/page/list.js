// The list of photos, and what is done to all of them.

import { thumbnailOf } from "./api.js";
import { $, element, keyed, removeButton, set } from "./dom.js";
import { act, choose, chosenPhoto, currentResult, isActive, state } from "./store.js";
import { shownProgress, stageOf, warningOf } from "./words.js";

const isDone = (photo) => currentResult(photo)?.state === "done";
const hasFailed = (photo) => Boolean(photo.error ?? currentResult(photo)?.error);

export function drawList() {
  const { photos } = state,
    chosen = chosenPhoto();
  keyed($("photos"), photos, makeRow, (row, photo) => fillRow(row, photo, photo === chosen));
  const done = photos.filter(isDone).length,
    failed = photos.filter(hasFailed).length;
  const totals = [
    photos.length && `${done} of ${photos.length} done`,
    failed && `${failed} failed`,
    state.waiting && `${state.waiting} to add`,
  ];
  const needsRun = (photo) => !photo.error && (currentResult(photo)?.state ?? "failed") === "failed";
  set($("totals"), { textContent: totals.filter(Boolean).join(", ") });
  set($("run-all"), { disabled: !photos.some(needsRun) });
  set($("cancel-all"), { hidden: !photos.some((photo) => photo.results.some(isActive)) });
  set($("download-all"), { hidden: !done || state.offline, textContent: `Download all (${done})` });
  set($("clear"), { hidden: !photos.length });
}

function makeRow(photo) {
  const picture = element(
    "img",
    photo.error ? { alt: "", src: "data:," } : { alt: "", src: thumbnailOf(photo), loading: "lazy" },
  );
  const text = element("span", {}, element("b", { textContent: photo.name }), element("small"), element("progress"));
  const card = element(
    "button",
    { className: "card", title: photo.name, onclick: () => choose(photo.id) },
    picture,
    text,
  );
  return element(
    "li",
    {},
    card,
    removeButton(`Remove ${photo.name}`, () => remove(photo.id)),
  );
}

function fillRow(row, photo, isChosen) {
  const job = photo.results.find(isActive),
    [className, textContent] = standing(photo, job);
  // Tab stops only at the chosen photo; the arrow keys reach the others.
  for (const button of row.children) set(button, { tabIndex: isChosen ? 0 : -1 });
  set(row.firstChild, { ariaCurrent: String(isChosen) });
  set(row.querySelector("small"), { className, textContent });
  set(row.querySelector("progress"), { hidden: job?.state !== "running", value: job ? shownProgress(job) : 0 });
}

function standing(photo, job) {
  if (job) return ["", stageOf(job)];
  if (hasFailed(photo)) return ["failed", "Failed"];
  if (isDone(photo)) return warningOf(currentResult(photo)) ? ["warned", "Done, with a warning"] : ["", "Done"];
  return ["", photo.results.length ? "Settings changed" : "Not restored yet"];
}

const focusChosen = () => ($("photos").querySelector("[aria-current=true]") ?? $("add")).focus();
const hasResults = (photo) => photo.results.some((result) => result.state === "done");

async function remove(id) {
  const index = state.photos.findIndex((photo) => photo.id === id),
    photo = state.photos[index];
  if (hasResults(photo) && !confirm(`Remove ${photo.name} and its results from the list?`)) return;
  const next = state.photos[index + 1] ?? state.photos[index - 1];
  if (next && photo === chosenPhoto()) choose(next.id);
  await act("DELETE", `/${id}`);
  focusChosen();
}

$("photos").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const next = state.photos[state.photos.indexOf(chosenPhoto()) + step];
  if (!next) return;
  event.preventDefault();
  choose(next.id);
  focusChosen();
};
$("run-all").onclick = () => act("POST", "/results");
$("cancel-all").onclick = () => act("DELETE", "/unfinished");
$("clear").onclick = () =>
  (!state.photos.some(hasResults) || confirm("Remove all photos and their results?")) && act("DELETE", "");
