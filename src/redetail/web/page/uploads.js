// Sends the bytes of whichever listed files this window holds and the server lacks, one at a time.

import { call } from "./api.js";
import { giveUp } from "./commands.js";
import { pause } from "./dom.js";
import { accept, hasUnsent, listedOnServer, state, update } from "./store.js";

export const held = new Map(); // a row's id -> its File, until that has been sent
export const filesOf = (photo) => [photo, ...photo.references];
export const isAwaited = (file) => !file.arrived && !file.error;
let sending = null;

export function keepUploading() {
  const shown = new Set(state.photos.flatMap(filesOf).map(({ id }) => id));
  if (sending && !shown.has(sending.id)) sending.abort.abort();
  const isDue = (file) => !file.arrived && held.has(file.id) && shown.has(file.id);
  const next = !sending && !state.offline && listedOnServer().flatMap(filesOf).find(isDue);
  if (next) send(next);
}

const isUnderWay = () => state.photos.flatMap(filesOf).some((file) => !file.arrived && held.has(file.id));
onbeforeunload = (event) => void ((isUnderWay() || (state.offline && hasUnsent())) && event.preventDefault());

async function send(row) {
  const file = held.get(row.id),
    form = new FormData();
  form.append("photo", file, "photo");
  sending = { id: row.id, abort: new AbortController() };
  try {
    const answer = await call(`/files/${row.id}`, form, sending.abort.signal);
    held.delete(row.id);
    accept(answer);
  } catch (refusal) {
    const hasChanged = refusal.status === 422 || !(await isReadable(file));
    if (hasChanged || ![0, 429].includes(refusal.status)) {
      held.delete(row.id);
      giveUp(row, hasChanged ? `${row.name} has changed or moved since you chose it; add it again.` : refusal.message);
    } else await pause(500);
  }
  sending = null;
  update();
}

// Of a file that has changed since it was chosen, Chromium reports a network failure, and Firefox sends a broken form.
async function isReadable(file) {
  const end = await file
    .slice(-1)
    .arrayBuffer()
    .catch(() => null);
  return end?.byteLength === Math.min(1, file.size);
}
