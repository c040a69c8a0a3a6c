// Asks for a preview of what is in view, wherever no result has the present settings.

import { regionInView } from "./camera.js";
import { preview } from "./commands.js";
import { currentResult, state } from "./store.js";
import { filesOf } from "./uploads.js";

const DELAY = 300; // milliseconds
const LARGEST = 224; // of a wider view, only the tile in its middle is previewed
let asked = "",
  timer;

// Says whether one is on its way.
export function keepPreviewFresh(photo) {
  const [left, top, width, height] = regionInView(photo),
    side = Math.max(width, height) + 32;
  const crop = {
    x: (left + width / 2) / photo.width,
    y: (top + height / 2) / photo.height,
    side: side > LARGEST ? 0 : side,
  };
  const own = photo.preview?.current ? photo.preview : null,
    [x, y, across, down] = own?.region ?? [];
  const covers = (...box) => x <= box[0] && y <= box[1] && x + across >= box[2] && y + down >= box[3];
  const isCovered = covers(left, top, left + width, top + height);
  const canMake = !state.offline && !photo.problem && filesOf(photo).every((file) => file.arrived);
  const isNeeded = canMake && !isCovered && !currentResult(photo);
  const wanted = isNeeded ? JSON.stringify([photo.id, photo.settings, photo.references, crop]) : "";
  // Another window's run may have taken it away.
  if (wanted !== asked || (wanted && !own && !timer)) {
    asked = wanted;
    clearTimeout(timer);
    const ask = () => {
      preview(photo, crop);
      timer = setTimeout(() => (timer = null), 10 * DELAY);
    };
    timer = wanted ? setTimeout(ask, DELAY) : null;
  }
  return isNeeded && !["done", "failed"].includes(own?.state);
}
