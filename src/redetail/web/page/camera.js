// Which part of each photo is in view. Both sides share it, and it outlives any result.

import { $, clamp, remembered } from "./dom.js";
import { framed } from "./player.js";
import { chosenPhoto, update } from "./store.js";

const fitting = (photo) => Math.min($("viewer").clientWidth / photo.width, $("viewer").clientHeight / photo.height);

const keyOf = ({ id, width, height }) => `camera ${id} ${width} ${height}`; // its pages may differ in size

// The middle in the photo's pixels, and how large one is on screen.
export const cameraOf = (photo) =>
  remembered.get(keyOf(photo)) ?? { x: photo.width / 2, y: photo.height / 2, zoom: fitting(photo) };

// Where the photo's corner lies in the viewer, on a whole pixel of the screen.
export function cornerOf(photo) {
  const { x, y, zoom } = cameraOf(photo),
    box = $("viewer").getBoundingClientRect();
  const snapped = (offset, edge) => Math.round((offset + edge) * devicePixelRatio) / devicePixelRatio - edge;
  return { left: snapped(box.width / 2 - x * zoom, box.left), top: snapped(box.height / 2 - y * zoom, box.top) };
}

// All that the user has done to the view.
export const viewpointOf = (photo) => [remembered.get(keyOf(photo)), innerWidth];

// In the photo's pixels: what lies between two shares of the viewer's width.
export function regionInView(photo, [from, to] = [0, 1]) {
  const { x, y, zoom } = cameraOf(photo),
    across = $("viewer").clientWidth / zoom,
    down = $("viewer").clientHeight / zoom;
  const left = Math.max(0, Math.floor(x + (from - 0.5) * across)),
    right = from < to ? Math.min(photo.width, Math.ceil(x + (to - 0.5) * across)) : left,
    top = Math.max(0, Math.floor(y - down / 2));
  return [left, top, right - left, Math.min(photo.height, Math.ceil(y + down / 2)) - top];
}

// Zooms about a point, given from the viewer's middle, and then pans. All in pixels of the screen.
export function move({ factor = 1, about = [0, 0], by = [0, 0] }) {
  const photo = framed(chosenPhoto()),
    { x, y, zoom: before } = cameraOf(photo);
  const zoom = clamp(before * factor, Math.min(0.25, fitting(photo) / 2), Math.max(64, fitting(photo)));
  const moved = (middle, axis, size) => clamp(middle + about[axis] / before - (about[axis] + by[axis]) / zoom, 0, size);
  remembered.set(keyOf(photo), { x: moved(x, 0, photo.width), y: moved(y, 1, photo.height), zoom });
  update();
}

export function fit() {
  remembered.set(keyOf(framed(chosenPhoto())), null);
  update();
}
