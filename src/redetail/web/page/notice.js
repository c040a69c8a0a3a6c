// The banner for what concerns no one photo.

import { $, set } from "./dom.js";
import { hasUnsent, state, update } from "./store.js";

export function drawNotice() {
  const remarks = state.remarks.filter(({ holds }) => holds());
  const lines = [
    state.offline && "The server does not answer. Is redetail serve still running? This page keeps trying.",
    state.offline && hasUnsent() && "Your latest changes are not saved yet. They will be as soon as it answers.",
    state.disk?.isFull && "The disk is full, so photos cannot be added, shown or restored. Remove some to make room.",
    ...new Set(remarks.map(({ text }) => text)),
  ].filter(Boolean);
  set($("notice"), { hidden: !lines.length });
  set($("notice-text"), { textContent: lines.join("\n") });
  set($("dismiss"), { hidden: !remarks.length });
}

$("dismiss").onclick = () => update({ remarks: [] });
