// What keeps the page usable by finger, keyboard and screen reader while it changes.

// How near two clicks lie, in pixels and milliseconds, that are meant as one. A finger never hits one spot twice.
const MOUSE = { distance: 8, time: 400 },
  FINGER = { distance: 100, time: 600 };
let last = { timeStamp: -Infinity },
  double = MOUSE;

// A command changes what lies under the pointer or has the focus, so a second click at once would give another.
function refuseRepeat(event) {
  if (!event.target.closest(".command")) return;
  const isNear = Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < double.distance;
  if (isNear && (event.detail > 1 || event.timeStamp - last.timeStamp < double.time)) {
    event.preventDefault();
    event.stopPropagation();
  } else last = event;
}
document.addEventListener("pointerdown", (event) => (double = event.pointerType === "mouse" ? MOUSE : FINGER), true);
document.addEventListener("click", refuseRepeat, true);

const isUsable = (node) => !node.disabled && node.getClientRects().length > 0;

// If drawing takes away the control that has the focus, the nearest one that is left gets it.
export function keepingFocus(draw) {
  const before = document.activeElement,
    preventScroll = !before.matches(":focus-visible"),
    around = [];
  for (let node = before.parentElement; node; node = node.parentElement) around.push(node);
  draw();
  if (before === document.body || (before === document.activeElement && isUsable(before))) return;
  const within = (node) =>
    [...node.querySelectorAll(":is(button, a, input, select):not([tabindex='-1'])")].find(isUsable);
  (isUsable(before) ? before : within(around.find(within)))?.focus({ preventScroll });
}
