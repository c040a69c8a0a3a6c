// Mouse, touch and keys in the viewer. One finger moving up or down is left to scroll the page.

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

viewer.onpointerdown = (event) => {
  viewer.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, { at: fromMiddle(event), splits: event.target === $("handle") });
};
viewer.onpointerup = viewer.onpointercancel = (event) => pointers.delete(event.pointerId);
viewer.onpointermove = (event) => {
  const pointer = pointers.get(event.pointerId);
  if (!pointer) return;
  const last = pointer.at,
    now = (pointer.at = fromMiddle(event)),
    other = [...pointers.values()].find((p) => p !== pointer);
  if (other) {
    const gap = (point) => Math.hypot(point[0] - other.at[0], point[1] - other.at[1]) || 1;
    const about = last.map((value, axis) => (value + other.at[axis]) / 2);
    move({ factor: gap(now) / gap(last), about, by: now.map((value, axis) => (value - last[axis]) / 2) });
  } else if (pointer.splits) {
    remembered.set("split", clamp(Math.round(50 + (100 * now[0]) / viewer.clientWidth), 0, 100));
    update();
  } else move({ by: now.map((value, axis) => value - last[axis]) });
};
viewer.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), { passive: false });
viewer.onwheel = (event) => {
  if (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight + 1) return; // the page has further to go
  event.preventDefault();
  move({ factor: 2 ** (-event.deltaY / 400), about: fromMiddle(event) });
};
viewer.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !(ZOOMS[event.key] ?? ARROWS[event.key])) return;
  event.preventDefault();
  move({ factor: ZOOMS[event.key], by: ARROWS[event.key] });
};
