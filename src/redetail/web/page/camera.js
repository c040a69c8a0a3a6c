// Which part of each photo is in view. Both sides share it, and it outlives any result.

import { $, clamp, remembered } from "./dom.js";
import { chosenPhoto, update } from "./store.js";

const fitting = (photo) => Math.min($("viewer").clientWidth / photo.width, $("viewer").clientHeight / photo.height);

// The middle in the photo's pixels, and how large one is on screen.
export const cameraOf = (photo) =>
  remembered.get(`camera ${photo.id}`) ?? { x: photo.width / 2, y: photo.height / 2, zoom: fitting(photo) };

// Where the photo's corner lies in the viewer, on a whole pixel of the screen.
export function cornerOf(photo) {
  const { x, y, zoom } = cameraOf(photo),
    box = $("viewer").getBoundingClientRect();
  const snapped = (offset, edge) => Math.round((offset + edge) * devicePixelRatio) / devicePixelRatio - edge;
  return { left: snapped(box.width / 2 - x * zoom, box.left), top: snapped(box.height / 2 - y * zoom, box.top) };
}

// In the photo's pixels.
export function regionInView(photo) {
  const { x, y, zoom } = cameraOf(photo),
    across = $("viewer").clientWidth / 2 / zoom,
    down = $("viewer").clientHeight / 2 / zoom;
  const left = Math.max(0, Math.floor(x - across)),
    top = Math.max(0, Math.floor(y - down));
  return [
    left,
    top,
    Math.min(photo.width, Math.ceil(x + across)) - left,
    Math.min(photo.height, Math.ceil(y + down)) - top,
  ];
}

// Zooms about a point, given from the viewer's middle, and then pans. All in pixels of the screen.
export function move({ factor = 1, about = [0, 0], by = [0, 0] }) {
  const photo = chosenPhoto(),
    { x, y, zoom: before } = cameraOf(photo);
  const zoom = clamp(before * factor, Math.min(0.25, fitting(photo) / 2), Math.max(64, fitting(photo)));
  const moved = (middle, axis, size) => clamp(middle + about[axis] / before - (about[axis] + by[axis]) / zoom, 0, size);
  remembered.set(`camera ${photo.id}`, { x: moved(x, 0, photo.width), y: moved(y, 1, photo.height), zoom });
  update();
}

export function fit() {
  remembered.set(`camera ${chosenPhoto().id}`, null);
  update();
}
