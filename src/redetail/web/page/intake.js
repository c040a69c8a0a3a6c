// Files that are chosen, dropped or pasted. Each is a row at once.

import { newId } from "./api.js";
import { addPhotos, addReferences } from "./commands.js";
import { $ } from "./dom.js";
import { choose, chosenPhoto, remark, state, update } from "./store.js";
import { filesOf, held } from "./uploads.js";
import { listed } from "./words.js";

let additions = 0;

// What is said of one addition holds until the next, or until the list is empty again.
function remarkOnAddition(text) {
  const addition = additions,
    first = state.photos[0]?.id;
  remark(text, () => additions === addition && (!first || state.photos.length > 0));
}

// A file goes to the row that asks for it again: one that failed, or whose window was closed before it was sent.
function rowsFor(files, rows) {
  return files.flatMap((file) => {
    const own = { name: file.name.normalize(), bytes: file.size, modified: file.lastModified };
    const isItsRow = ({ id, arrived, error, name, bytes, modified }) =>
      !arrived && !held.has(id) && name === own.name && (error || (bytes === own.bytes && modified === own.modified));
    const waiting = rows.find(isItsRow),
      id = waiting?.id ?? newId();
    held.set(id, file);
    return waiting ? [] : [{ id, ...own }];
  });
}

function takePhotos(files) {
  const addition = ++additions,
    settings = chosenPhoto()?.settings ?? state.menus.defaults,
    rows = rowsFor(files, state.photos.flatMap(filesOf)),
    room = () => Math.max(0, state.menus.mostPhotos - state.photos.length),
    left = rows.splice(room());
  if (rows.length) {
    addPhotos(rows.map((row) => ({ ...row, settings })));
    choose(rows[0].id);
  }
  if (left.length) {
    const text = `The list is full, so these were not added: ${listed(left.map(({ name }) => name))}.`;
    remark(`${text} Remove some photos first.`, () => additions === addition && !room());
  }
  update();
}

function takeReferences(files, photo = chosenPhoto()) {
  additions++;
  addReferences(photo, rowsFor(files, photo.references));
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
