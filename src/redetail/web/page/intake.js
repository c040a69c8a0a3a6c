// Files that are chosen, dropped, pasted, or added again after a restart. Each is a row at once.

import { newId } from "./api.js";
import { addPhotos, addReferences, run } from "./commands.js";
import { $ } from "./dom.js";
import { choose, chosenPhoto, remark, state, update } from "./store.js";
import { filesOf, held, isAwaited } from "./uploads.js";
import { listed } from "./words.js";

let additions = 0;

// What is said of one addition holds until the next, or until the list is empty again.
function remarkOnAddition(text) {
  const addition = additions,
    first = state.photos[0]?.id;
  remark(text, () => additions === addition && (!first || state.photos.length > 0));
}

// A file fills a row that still waits for it, as after a reload.
function rowsFor(files, rows) {
  return files.flatMap((file) => {
    const isItsRow = (row) => isAwaited(row) && !held.has(row.id) && row.bytes === file.size && row.name === file.name;
    const waiting = rows.find(isItsRow),
      id = waiting?.id ?? newId();
    held.set(id, file);
    return waiting ? [] : [{ id, name: file.name, bytes: file.size }];
  });
}

function takePhotos(files) {
  additions++;
  const settings = chosenPhoto()?.settings ?? state.menus.defaults,
    rows = rowsFor(files, state.photos.flatMap(filesOf)),
    { room } = state;
  if (rows.length) addPhotos(rows.slice(0, room).map((row) => ({ ...row, settings })));
  if (rows.length && room > 0) choose(rows[0].id);
  if (rows.length > room) {
    const left = listed(rows.slice(room).map(({ name }) => name));
    remark(`The list is full, so these were not added: ${left}. Remove some photos first.`, () => state.room <= room);
  }
  update();
}

function takeReferences(files, photo = chosenPhoto()) {
  additions++;
  addReferences(photo, rowsFor(files, photo.references));
}

// Those that are gone, and that this window can send again.
export const recoverable = () => stillLost().filter((photo) => filesOf(photo).every(({ id }) => held.has(id)));
export const stillLost = () => state.lost.filter((photo) => !state.photos.some(({ id }) => id === photo.id));

// They keep their ids, so this may be stopped and done again.
export function recover() {
  const photos = recoverable();
  addPhotos(photos);
  for (const photo of photos) if (photo.references.length) addReferences(photo, photo.references);
  run(photos.filter((photo) => photo.results.length));
}

async function filesIn(entry) {
  if (entry.isFile) return [await new Promise(entry.file.bind(entry))];
  const reader = entry.createReader(),
    children = [];
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length;) children.push(...some);
  const visible = children.filter((child) => !child.name.startsWith("."));
  visible.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return (await Promise.all(visible.map(filesIn))).flat();
}

// In a folder, what is not a photo is passed over. A file dropped by itself is always tried.
async function drop(transfer, take) {
  const isAmong = (suffixes) => (file) => suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
  const skipped = [],
    items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map(async (item) => {
    if (!item.webkitGetAsEntry()?.isDirectory) return [item.getAsFile()];
    const inside = await filesIn(item.webkitGetAsEntry());
    skipped.push(...inside.filter(isAmong(state.menus.otherImages)).map(({ name }) => name));
    return inside.filter(isAmong(state.menus.suffixes));
  });
  const files = (await Promise.all(found)).flat();
  if (!items.length) return;
  take(files);
  if (skipped.length)
    remarkOnAddition(
      `Skipped raw or other files that redetail does not read: ${listed(skipped)}. Export them as TIFF first.`,
    );
  else if (!files.length) remarkOnAddition("That folder holds no photos.");
}

for (const [input, take] of [
  [$("add"), takePhotos],
  [$("add-reference"), takeReferences],
]) {
  input.onchange = () => {
    take([...input.files]);
    input.value = "";
  };
}
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  const photo = event.target.closest?.("#reference-field") && chosenPhoto();
  drop(event.dataTransfer, photo ? (files) => takeReferences(files, photo) : takePhotos).catch((error) =>
    remarkOnAddition(`That folder cannot be read: ${error.message}`),
  );
};
document.onpaste = (event) => event.clipboardData.files.length && takePhotos([...event.clipboardData.files]);
