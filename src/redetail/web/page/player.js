// Plays an animation, or leafs through pages. Both sides always show the same frame.

import { call } from "./api.js";
import { $, pause, set } from "./dom.js";
import { update } from "./store.js";

const SHORTEST = 20,
  USUAL = 100; // milliseconds; browsers show a frame with less than the first for the second
const reels = new Map(); // a photo's or result's id -> its frames, each with a `size` and a `delay`
let place = {},
  timer;

function framesOf(kind, id) {
  if (!reels.has(id)) {
    reels.set(id, null);
    call(`/frames/${kind}/${id}`)
      .then((frames) => reels.set(id, frames))
      .catch(() => pause(2000).then(() => reels.delete(id)))
      .then(() => update());
  }
  return reels.get(id);
}

const isAnimation = (photo) => photo.frames > 1 && framesOf("original", photo.id)?.[0].delay != null;

// The photo with the `frame` that is shown, and that frame's size.
export function framed(photo) {
  if (place.id !== photo.id)
    place = { id: photo.id, frame: 0, plays: !matchMedia("(prefers-reduced-motion)").matches, since: 0 };
  const [width, height] = (place.frame && framesOf("original", photo.id)?.[place.frame].size) || [
    photo.width,
    photo.height,
  ];
  return { ...photo, width, height, frame: place.frame, isPlaying: place.plays && isAnimation(photo) };
}

// An encoder may join frames that are equal, so an animation's are paired by their time.
export function frameOf(result, photo) {
  const [own, theirs] = photo.frame ? [framesOf("original", photo.id), framesOf("result", result.id)] : [];
  if (!own || !theirs) return { frame: photo.frame, size: result.size };
  let frame = photo.frame;
  if (own.length !== theirs.length) {
    let time = own.slice(0, frame).reduce((sum, { delay }) => sum + delay, 0);
    frame = Math.max(
      0,
      theirs.findIndex(({ delay }) => (time -= delay) < 0),
    );
  }
  return { frame, size: theirs[frame].size };
}

// The next frame waits until this one `isLoaded` on both sides.
export function drawPlayer(photo, isLoaded, redraw) {
  clearTimeout(timer);
  set($("player"), { hidden: photo.frames < 2 });
  set($("play"), { hidden: !isAnimation(photo), textContent: photo.isPlaying ? "Pause" : "Play" });
  const text = `${isAnimation(photo) ? "Frame" : "Page"} ${photo.frame + 1} of ${photo.frames}`;
  set($("frame"), { max: String(photo.frames - 1), value: String(photo.frame), ariaValueText: text });
  set($("frame-number"), { textContent: text });
  if (!photo.isPlaying || !isLoaded) return;
  const { delay } = framesOf("original", photo.id)[photo.frame];
  const advance = () => {
    if (place.id === photo.id)
      Object.assign(place, { frame: (photo.frame + 1) % photo.frames, since: performance.now() });
    redraw();
  };
  timer = setTimeout(advance, place.since + (delay < SHORTEST ? USUAL : delay) - performance.now());
}

$("play").onclick = () => {
  place.plays = !place.plays;
  update();
};
$("frame").oninput = (event) => {
  Object.assign(place, { frame: Number(event.target.value), plays: false });
  update();
};
