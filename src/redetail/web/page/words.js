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
export const fileSize = (bytes) =>
  bytes < 1e6
    ? `${Math.ceil(bytes / 1e3)} kB`
    : bytes < 1e9
      ? `${(bytes / 1e6).toFixed(1)} MB`
      : `${(bytes / 1e9).toFixed(2)} GB`;
export const nameOf = ({ name, twin }) => (twin > 1 ? `${name} (${twin})` : name);
export const stageOf = (job) => (state.offline ? "Waiting for the server" : STAGES[job.stage]);
export const arrivalOf = (file) =>
  held.has(file.id) ? "Adding" : "Waiting for its file; add it again if its window is closed";
export const troubleOf = (photo) => photo.problem ?? currentResult(photo)?.error;
export const listed = (names) =>
  names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
export const warningsOf = (job) =>
  (job?.notes ?? []).filter((note) => note.startsWith("warning: ")).map((note) => note.replace("warning", "Warning"));

// For each setting, its phrase, which is empty where it is as usual, and what it is then called.
function phrases(settings) {
  const { scale, strength, references, format, fast, model, dust, strokes, unfade, width, height, unit, dpi } =
      settings,
    task = taskOf(settings);
  const size = [width && `${width} ${unit} wide`, height && `${height} ${unit} high`, dpi && `${dpi} dpi`];
  const brushed = strokes ? ` with ${strokes} brush ${strokes > 1 ? "strokes" : "stroke"}` : "";
  return [
    [task.enlarges ? `×${scale}` : task.label],
    [strength < 1 ? `strength ${percent(strength)}` : "", "strength 100%"],
    [dust ? `dust removal${brushed}` : "", "no dust removal"],
    [unfade ? "colour repair" : "", "no colour repair"],
    [size.filter(Boolean).join(", "), "usual size"],
    [references.length ? `with ${listed(references)}` : "", "no reference"],
    [state.menus.formats.find(({ id }) => id === format)?.label ?? "", "own format"],
    [fast ? "fast" : model, "usual model"],
  ];
}

export const describe = (settings) =>
  phrases(settings)
    .map(([phrase]) => phrase)
    .filter(Boolean)
    .join(", ");

// A narrow menu cuts a label short, so its number comes first, and then what sets it apart from the other results.
export function labelOf({ number, settings }, photo) {
  const isShared = (name) => photo.results.every((other) => other.settings.references.includes(name));
  const references = settings.references.toSorted((a, b) => isShared(a) - isShared(b)),
    own = phrases({ ...settings, references }),
    plain = phrases(settings),
    others = photo.results.map((other) => phrases(other.settings));
  const differs = (index) => others.some((other) => other[index][0] !== plain[index][0]);
  const first = own.map(([phrase, usual], index) => differs(index) && (phrase || usual)),
    rest = own.map(([phrase], index) => !differs(index) && phrase);
  return (number ? `#${number} ` : "") + [...first, ...rest].filter(Boolean).join(", ");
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
