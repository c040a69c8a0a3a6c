// Mouse, touch and keys in the viewer. One finger moving up or down is left to scroll the page, unless it paints.

import { endStroke, extendStroke, isPainting } from "./brush.js";
import { move } from "./camera.js";
import { $, clamp, remembered } from "./dom.js";
import { update } from "./store.js";

const ARROWS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };
const viewer = $("viewer"),
  pointers = new Map();

function fromMiddle(event) {
  const box = viewer.getBoundingClientRect();
  return [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
}

const isUpOrDown = ({ from, at }) => Math.abs(at[1] - from[1]) >= Math.abs(at[0] - from[0]);
const placeTip = ([x, y]) => ($("tip").style.translate = `${x}px ${y}px`);

viewer.onpointerdown = (event) => {
  const paints = isPainting() && !pointers.size && event.button === 0,
    at = fromMiddle(event);
  viewer.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, { from: at, at, splits: event.target === $("handle"), paints });
  if (paints) return extendStroke(at);
  for (const pointer of pointers.values()) pointer.paints = false; // the first finger was the start of a pinch
  endStroke(false);
};
viewer.onpointerup = viewer.onpointercancel = (event) => {
  pointers.delete(event.pointerId);
  endStroke(event.type === "pointerup");
};
viewer.onpointermove = (event) => {
  const pointer = pointers.get(event.pointerId);
  placeTip(fromMiddle(event));
  if (!pointer) return;
  const last = pointer.at,
    now = (pointer.at = fromMiddle(event)),
    other = [...pointers.values()].find((p) => p !== pointer);
  if (other) {
    const gap = (point) => Math.hypot(point[0] - other.at[0], point[1] - other.at[1]) || 1;
    const about = last.map((value, axis) => (value + other.at[axis]) / 2);
    move({ factor: gap(now) / gap(last), about, by: now.map((value, axis) => (value - last[axis]) / 2) });
  } else if (pointer.paints) extendStroke(now);
  else if (pointer.splits) {
    remembered.set("split", clamp(Math.round(50 + (100 * now[0]) / viewer.clientWidth), 0, 100));
    update();
  } else move({ by: now.map((value, axis) => value - last[axis]) });
};
// `touch-action` is not enough: Chromium would still take a quick drag for a fling, and lose the next tap to it.
function keepUnlessItScrolls(event) {
  const [first] = pointers.values();
  if (first) first.scrolls ??= !first.paints && isUpOrDown(first);
  if (event.touches.length > 1 || first?.scrolls === false) event.preventDefault();
}
viewer.addEventListener("touchmove", keepUnlessItScrolls, { passive: false });
viewer.onwheel = (event) => {
  if (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight + 1) return; // the page has further to go
  event.preventDefault();
  move({ factor: 2 ** (-event.deltaY / 400), about: fromMiddle(event) });
};
viewer.onkeydown = (event) => {
  const dabs = event.key === " " && isPainting();
  if (event.ctrlKey || event.metaKey || event.altKey || !(dabs || ZOOMS[event.key] || ARROWS[event.key])) return;
  event.preventDefault();
  placeTip([0, 0]);
  if (!dabs)
    return move({ factor: ZOOMS[event.key], by: ARROWS[event.key]?.map((by) => by / (event.shiftKey ? 15 : 1)) });
  extendStroke([0, 0]);
  endStroke();
};
