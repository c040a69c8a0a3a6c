// The chosen photo's results. Only one that was made with the present settings gets the main Download.

import { downloadOf } from "./api.js";
import { $, element, keyed, removeButton, set } from "./dom.js";
import { act, chosenPhoto, currentResult, isActive, state } from "./store.js";
import { dimensions, fileSize, percent, shownProgress, stageOf, warningOf, whatMade } from "./words.js";

export function drawResults() {
  const photo = chosenPhoto();
  if (!photo) return;
  set($("result-field"), { hidden: !photo.results.length });
  keyed($("results"), photo.results.toReversed(), (result) => makeRow(photo, result), fillRow);

  const result = currentResult(photo),
    isDone = result?.state === "done";
  const latest = result ?? (photo.preview?.current ? photo.preview : undefined);
  set($("error"), { textContent: photo.error ?? latest?.error ?? "" });
  set($("warning"), { textContent: warningOf(result) ?? "" });
  set($("sizes"), { textContent: photo.error ? "" : sizes(photo, isDone && result) });

  // One of these three shows at a time, and it takes over the focus from the others.
  const actions = [$("run"), $("cancel"), $("download")],
    hadFocus = actions.includes(document.activeElement);
  set($("run"), {
    hidden: isDone || isActive(result) || Boolean(photo.error),
    textContent: result ? "Try again" : "Restore",
  });
  set($("working"), { hidden: !isActive(result) });
  set($("download"), { hidden: !isDone || state.offline });
  if (isDone) set($("download"), { href: downloadOf(photo, result), textContent: `Download ${result.name}` });
  if (isActive(result)) {
    set($("stage"), { textContent: stageOf(result) });
    set($("progress"), { value: shownProgress(result) });
  }
  if (hadFocus) actions.find((action) => action.offsetParent)?.focus();
}

function sizes(photo, result) {
  const scale = photo.settings.task === "upscale" ? photo.settings.scale : 1;
  const after = dimensions(photo.width * scale, photo.height * scale) + (result ? `, ${fileSize(result.bytes)}` : "");
  return `${dimensions(photo.width, photo.height)}, ${fileSize(photo.bytes)} → ${after}`;
}

function makeRow(photo, result) {
  const link = element("a", { href: downloadOf(photo, result), download: "", textContent: "Save" });
  const remove = () => act("DELETE", `/${photo.id}/results/${result.id}`).then(() => $("run").focus());
  return element(
    "li",
    {},
    element("span", {}, element("span"), element("small")),
    link,
    removeButton("Remove this result", remove),
  );
}

function fillRow(row, result) {
  const [title, remarks] = row.firstChild.children;
  const matched = result.matched != null && `${percent(result.matched)} found a match`;
  const facts = isActive(result) ? [stageOf(result)] : [result.error, matched, ...(result.notes ?? [])];
  set(title, { textContent: whatMade(result) });
  set(remarks, {
    textContent: [result.current ? "Present settings" : "Other settings", ...facts].filter(Boolean).join("; "),
  });
  set(row.querySelector("a"), {
    hidden: result.state !== "done" || state.offline,
    ariaLabel: `Save ${whatMade(result)}`,
  });
}

$("run").onclick = () => act("POST", `/${chosenPhoto().id}/results`);
$("cancel").onclick = () => act("DELETE", `/${chosenPhoto().id}/results/${currentResult(chosenPhoto()).id}`);
