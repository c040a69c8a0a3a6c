// The banner for what concerns no one photo.

import { $, set } from "./dom.js";
import { recover, recoverable, stillLost } from "./intake.js";
import { state, update } from "./store.js";
import { listed } from "./words.js";

export function drawNotice() {
  const lost = stillLost(),
    remarks = state.remarks.filter(({ holds }) => holds());
  const lines = [
    state.offline && "The server does not answer. Is redetail serve still running? This page keeps trying.",
    lost.length &&
      `The server was restarted, so these and their results are gone: ${listed(lost.map(({ name }) => name))}.`,
    ...new Set(remarks.map(({ text }) => text)),
  ].filter(Boolean);
  set($("notice"), { hidden: !lines.length });
  set($("notice-text"), { textContent: lines.join("\n") });
  set($("recover"), { hidden: !recoverable().length });
  set($("dismiss"), { hidden: !lost.length && !remarks.length });
}

$("recover").onclick = recover;
$("dismiss").onclick = () => update({ remarks: [], lost: [] });
