// Files on their way to the server: chosen, dropped, pasted, or sent again after a restart.

import { upload } from "./api.js";
import { $ } from "./dom.js";
import { accept, act, choose, chosenPhoto, report, state, update } from "./store.js";

const IMAGE_NAME = /^[^.].*\.(jpe?g|jpe|jfif|a?png|tiff?|webp|avif|hei[cf]|hif|jxl|gif|bmp|p[pgbn]m)$/i;
const sent = new Map(); // an upload's id -> its File
let sending = Promise.resolve();

// One at a time, and a failure stops only its own file.
function send(path, file, fields) {
  update({ waiting: state.waiting + 1 });
  return (sending = sending
    .then(async () => {
      const { added } = accept(await upload(`photos${path}`, file, fields));
      sent.set(added, file);
      return added;
    })
    .catch(report)
    .finally(() => update({ waiting: state.waiting - 1 })));
}

function addPhotos(files) {
  const like = chosenPhoto()?.id ?? "";
  files.map((file) => send("", file, { like }))[0]?.then((id) => id && choose(id));
}

function addReferences(files, id = chosenPhoto().id) {
  return Promise.all(files.map((file) => send(`/${id}/references`, file)));
}

export const canRecover = () => state.lost.some((photo) => sent.has(photo.id));

export async function recover() {
  const { lost } = state;
  update({ lost: [], problems: [] });
  for (const photo of lost) {
    const uploads = [photo, ...photo.references],
      missing = uploads.find((upload) => !sent.has(upload.id));
    if (missing) {
      report(new Error(`This window does not have ${missing.name}; add it again.`));
      continue;
    }
    const [file, ...references] = uploads.map((upload) => sent.get(upload.id)),
      id = await send("", file);
    if (!id) continue;
    await act("PATCH", `/${id}`, photo.settings);
    await addReferences(references, id);
    if (photo.results.length) await act("POST", `/${id}/results`);
  }
}

// In a folder, what is not an image is passed over. A file dropped by itself is always tried.
async function filesIn(entry, isInFolder) {
  if (entry.isFile)
    return isInFolder && !IMAGE_NAME.test(entry.name) ? [] : [await new Promise(entry.file.bind(entry))];
  const reader = entry.createReader(),
    children = [];
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length;) children.push(...some);
  const visible = children.filter((child) => !child.name.startsWith("."));
  visible.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return (await Promise.all(visible.map((child) => filesIn(child, true)))).flat();
}

async function dropped(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) =>
    item.webkitGetAsEntry() ? filesIn(item.webkitGetAsEntry(), false) : [item.getAsFile()],
  );
  const files = (await Promise.all(found)).flat();
  if (items.length && !files.length) report(new Error("That folder holds no photos."));
  return files;
}

for (const [input, add] of [
  [$("add"), addPhotos],
  [$("add-reference"), addReferences],
]) {
  input.onchange = () => {
    add([...input.files]);
    input.value = "";
  };
}
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  dropped(event.dataTransfer)
    .then(event.target.closest?.("#reference-field") ? addReferences : addPhotos)
    .catch(report);
};
document.onpaste = (event) => addPhotos([...event.clipboardData.files]);
