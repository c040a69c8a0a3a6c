// What the user can ask for, each with what it will do to the list.

import { asShown } from "./fields.js";
import { command, currentResult, isActive, withdraw } from "./store.js";

const idsOf = (items) => items.map(({ id }) => id);
const each = (ids, change) => (photos) => photos.map((photo) => (ids.includes(photo.id) ? change(photo) : photo));
const asRow = (file) => ({ ...file, arrived: false, error: null });
const unknown = (files, known) => files.filter((file) => !idsOf(known).includes(file.id));

// Only the server can say which result has the new settings.
const outdated = (photo) => ({
  ...photo,
  preview: null,
  problem: null,
  plan: null,
  results: photo.results.map((result) => ({ ...result, current: false })),
});

export function addPhotos(files) {
  const rows = files.map((file) => ({ ...asRow(file), references: [], strokes: [], results: [] }));
  command("add", { files }, (photos) => [...photos, ...unknown(rows, photos)]);
}

export function addReferences({ id }, files) {
  const added = (photo) => [...photo.references, ...unknown(files.map(asRow), photo.references)];
  const predict = each([id], (photo) => ({ ...outdated(photo), references: added(photo) }));
  command("add-references", { ids: [id], files }, predict);
}

export function change(photos, settings) {
  const ids = idsOf(photos),
    keyOf = (body) => String([body.ids, Object.keys(body.settings)]);
  const differs = (photo) => Object.keys(settings).some((name) => photo.settings[name] !== settings[name]);
  const changed = (photo) =>
    differs(photo) ? { ...outdated(photo), settings: { ...photo.settings, ...settings } } : photo;
  withdraw(({ name, body }) => name === "change" && keyOf(body) === keyOf({ ids, settings }));
  command("change", { ids, settings }, each(ids, changed));
}

export function paint({ id }, stroke) {
  const painted = (photo) => ({ ...outdated(photo), strokes: [...photo.strokes, ...unknown([stroke], photo.strokes)] });
  command("paint", { ids: [id], stroke }, each([id], painted));
}

export function unpaint({ id }, stroke) {
  const cleaned = (photo) => ({ ...outdated(photo), strokes: unknown(photo.strokes, [stroke]) });
  command("unpaint", { ids: [id], id: stroke.id }, each([id], cleaned));
}

export const needsRun = (photo) => !photo.problem && (currentResult(photo)?.state ?? "failed") === "failed";

export function run(photos) {
  const started = (photo) => {
    const result = { id: "", state: "queued", stage: "waiting", current: true, settings: asShown(photo) };
    return { ...photo, results: [...photo.results.filter(({ current }) => !current), result] };
  };
  command(
    "run",
    { ids: idsOf(photos) },
    each(idsOf(photos), (photo) => (needsRun(photo) ? started(photo) : photo)),
  );
}

// All that is unfinished, or one result.
export function cancel(photos, only = "") {
  const stays = (result) => !isActive(result) || (only && result.id !== only);
  const predict = each(idsOf(photos), (photo) => ({ ...photo, results: photo.results.filter(stays) }));
  command("cancel", { ids: idsOf(photos), only }, predict);
}

// Photos, references or finished results.
export function remove(items) {
  const without = (list) => unknown(list, items);
  const trimmed = (photo) => {
    const rest = { ...photo, references: without(photo.references), results: without(photo.results) };
    return rest.references.length < photo.references.length ? outdated(rest) : rest;
  };
  command("remove", { ids: idsOf(items) }, (photos) => without(photos).map(trimmed));
}

export const undo = ({ id }) => command("undo", { id }, (photos) => photos);
export const forget = (removals) => command("forget", { ids: idsOf(removals) });
export const giveUp = ({ id }, error) => command("give-up", { id, error });

export function preview({ id }, view) {
  withdraw(({ name }) => name === "preview");
  command("preview", { ids: [id], view });
}
