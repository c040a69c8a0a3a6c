// How settings, results and progress are put to the user.

import { currentResult, state, taskOf } from "./store.js";
import { held } from "./uploads.js";

const STAGES = {
  waiting: "Waiting",
  reading: "Reading",
  matching: "Finding matches",
  restoring: "Restoring",
  saving: "Saving",
};

export const percent = (share) => `${Math.round(share * 100)}%`;
export const dimensions = (width, height) => `${width}×${height}`;
export const fileSize = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);
export const stageOf = (job) => STAGES[job.stage];
export const arrivalOf = (file) =>
  held.has(file.id) ? "Adding" : "Waiting for its file; add it again if its window is closed";
export const troubleOf = (photo) => photo.problem ?? currentResult(photo)?.error;
export const listed = (names) =>
  names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
export const warningsOf = (job) =>
  (job?.notes ?? []).filter((note) => note.startsWith("warning: ")).map((note) => note.replace("warning", "Warning"));

// One phrase for each setting, which is empty where that is as usual.
function phrases(settings) {
  const { scale, strength, references, format, model, width, height, dpi } = settings,
    task = taskOf(settings);
  return [
    task.enlarges ? `×${scale}` : task.label,
    strength < 1 ? `strength ${percent(strength)}` : "",
    [width && `${width} wide`, height && `${height} high`, dpi && `${dpi} dpi`].filter(Boolean).join(", "),
    references.length && task.takesReferences ? `with ${listed(references)}` : "",
    state.menus.formats.find(({ id }) => id === format)?.label ?? "",
    model,
  ];
}
const USUAL = ["", "strength 100%", "usual size", "no reference", "own format", "usual model"];

export const describe = (settings) => phrases(settings).filter(Boolean).join(", ");

// What sets it apart from the photo's other results comes first, since a narrow menu cuts the rest.
export function labelOf(result, photo) {
  const own = phrases(result.settings),
    others = photo.results.map((other) => phrases(other.settings));
  const differs = (index) => others.some((other) => other[index] !== own[index]);
  const first = own.map((phrase, index) => differs(index) && (phrase || USUAL[index]));
  return [...first, ...own.filter((_, index) => !differs(index))].filter(Boolean).join(", ");
}

const since = new Map();

// The server reports only whole tiles, so between reports the bar creeps on, ever more slowly.
export function shownProgress(job) {
  if (job.state !== "running") return 0;
  const reported = 0.03 + 0.87 * job.progress,
    last = since.get(job.id);
  if (last?.reported !== reported) since.set(job.id, { reported, at: performance.now(), floor: last?.shown ?? 0 });
  const now = since.get(job.id),
    seconds = (performance.now() - now.at) / 1000;
  return (now.shown = Math.max(now.floor, reported + (0.1 * seconds) / (seconds + 2)));
}
