// What keeps the page usable by finger, keyboard and screen reader while it changes.

const DOUBLE = { mouse: 400, touch: 600 }; // milliseconds
let last = { timeStamp: -Infinity },
  isTouch = false;

// A command changes what lies under the pointer or has the focus, so a second click at once would give another.
// A finger never lands on the same spot twice, so for taps only the time counts.
function refuseRepeat(event) {
  if (!event.target.closest(".command")) return;
  const since = event.timeStamp - last.timeStamp,
    isNear = Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < 8;
  if (isTouch ? since < DOUBLE.touch : isNear && (event.detail > 1 || since < DOUBLE.mouse)) {
    event.preventDefault();
    event.stopPropagation();
  } else last = event;
}
document.addEventListener("pointerdown", (event) => (isTouch = event.pointerType !== "mouse"), true);
document.addEventListener("click", refuseRepeat, true);

const isUsable = (node) => node.tabIndex >= 0 && !node.disabled && node.getClientRects().length > 0;

// If drawing takes away the control that has the focus, the nearest one that is left gets it.
export function keepingFocus(draw) {
  const before = document.activeElement,
    preventScroll = !before.matches(":focus-visible"),
    around = [];
  for (let node = before.parentElement; node; node = node.parentElement) around.push(node);
  draw();
  if (before === document.body || (before === document.activeElement && isUsable(before))) return;
  const within = (node) => [...node.querySelectorAll("button, a[href], input, select")].find(isUsable);
  (isUsable(before) ? before : within(around.find(within)))?.focus({ preventScroll });
}
