// The chosen photo's results. Only one that was made with the present settings gets the main Download.

import { downloadOf } from "./api.js";
import { cancel, remove, run } from "./commands.js";
import { $, element, keyed, removeButton, set } from "./dom.js";
import { chosenPhoto, currentResult, isActive, state } from "./store.js";
import { dimensions, fileSize, labelOf, shownProgress, stageOf, troubleOf } from "./words.js";

export function drawResults() {
  const photo = chosenPhoto();
  if (!photo) return;
  set($("result-field"), { hidden: !photo.results.length });
  keyed($("results"), photo.results.toReversed(), makeRow, (row, result) => fillRow(row, photo, result));

  const result = currentResult(photo),
    isDone = result?.state === "done";
  set($("error"), {
    textContent: photo.error ? "" : (troubleOf(photo) ?? (photo.preview?.current && photo.preview.error)) || "",
  });
  set($("sizes"), { textContent: photo.arrived ? sizes(photo, isDone && result) : "" });

  set($("run"), {
    hidden: isDone || isActive(result) || Boolean(photo.error),
    disabled: Boolean(photo.problem),
    textContent: result ? "Try again" : "Restore",
  });
  set($("working"), { hidden: !isActive(result) });
  set($("download"), { hidden: !isDone || state.offline });
  if (isDone) set($("download"), { href: downloadOf(result), textContent: `Download ${result.name}` });
  if (isActive(result)) {
    set($("stage"), { textContent: stageOf(result) });
    set($("progress"), { value: shownProgress(result) });
  }
}

function sizes(photo, result) {
  const size = result.size ?? photo.plan?.size;
  const after = [size && dimensions(...size), result && fileSize(result.bytes)].filter(Boolean).join(", ");
  return `${dimensions(photo.width, photo.height)}, ${fileSize(photo.bytes)}${after && ` → ${after}`}`;
}

function makeRow(result) {
  const link = element("a", { href: downloadOf(result), download: "", textContent: "Save" });
  const onclick = () => {
    const photo = chosenPhoto();
    if (isActive(photo.results.find(({ id }) => id === result.id))) cancel([photo], result.id);
    else remove([result]);
  };
  const text = element("span", {}, element("span"), element("small"));
  return element("li", {}, text, link, removeButton("Remove", onclick));
}

function fillRow(row, photo, result) {
  const [title, remarks] = row.firstChild.children,
    label = labelOf(result, photo);
  const facts = isActive(result) ? [stageOf(result)] : [result.error, ...(result.notes ?? [])];
  set(title, { textContent: label });
  set(remarks, {
    textContent: [result.current ? "Present settings" : "Other settings", ...facts].filter(Boolean).join("; "),
  });
  set(row.querySelector("a"), { hidden: result.state !== "done" || state.offline, ariaLabel: `Save ${label}` });
  set(row.lastChild, { ariaLabel: `${isActive(result) ? "Cancel" : "Remove"} ${label}` });
}

$("run").onclick = () => run([chosenPhoto()]);
$("cancel").onclick = () => cancel([chosenPhoto()], currentResult(chosenPhoto()).id);
