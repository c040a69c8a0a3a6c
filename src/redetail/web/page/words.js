// How settings, results and progress are put to the user.

const TASKS = { denoise: "Denoised", dejpeg: "JPEG repaired" };
const FORMATS = { jpg: "JPEG", png: "PNG", tif: "TIFF", webp: "WebP", avif: "AVIF" };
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
export const warningOf = (job) =>
  job?.notes?.find((note) => note.startsWith("warning: "))?.replace("warning", "Warning");

export function whatMade({ settings, model }) {
  const { task, scale, strength, references, format } = settings;
  const parts = [TASKS[task] ?? `×${scale}`, model ?? settings.model, strength < 1 && `strength ${percent(strength)}`];
  return [...parts, references.length && `with ${references.join(", ")}`, FORMATS[format]].filter(Boolean).join(", ");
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
