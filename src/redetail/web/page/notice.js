// The banner for what concerns no one photo.

import { $, set } from "./dom.js";
import { canRecover, recover } from "./intake.js";
import { state, update } from "./store.js";

export function drawNotice() {
  const lines = [
    state.offline && "The server does not answer. Is redetail serve still running? This page keeps trying.",
    state.lost.length &&
      `The server was restarted, so its photos and results are gone.${canRecover() ? "" : " Add them again."}`,
    ...state.problems,
  ].filter(Boolean);
  set($("notice"), { hidden: !lines.length });
  set($("notice-text"), { textContent: lines.join("\n") });
  set($("recover"), { hidden: !canRecover() });
  set($("dismiss"), { hidden: state.offline });
}

$("recover").onclick = recover;
$("dismiss").onclick = () => update({ problems: [], lost: [] });
