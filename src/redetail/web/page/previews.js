// Asks for a preview of what is in view, wherever no result has the present settings.

import { regionInView, viewpointOf } from "./camera.js";
import { preview } from "./commands.js";
import { currentResult, state } from "./store.js";
import { filesOf } from "./uploads.js";

const DELAY = 300; // milliseconds
let asked = "",
  timer;

export const previewOf = (photo) =>
  (photo.preview?.current && photo.preview.frame === photo.frame && photo.preview) || null;

// `span` is the share of the viewer's width in which a preview would be seen. Says whether one is on its way.
export function keepPreviewFresh(photo, span) {
  const [left, top, width, height] = regionInView(photo, span),
    own = previewOf(photo),
    [x, y, across, down] = own?.region ?? [];
  const isCovered = x <= left && y <= top && x + across >= left + width && y + down >= top + height;
  const canMake = !state.offline && !photo.problem && filesOf(photo).every((file) => file.arrived);
  const isNeeded = canMake && width > 0 && !isCovered && !currentResult(photo) && !photo.isPlaying;
  // By what the user did, and not by the region: a preview's own warning can move that, by taking room from the viewer.
  const occasion = [photo.id, photo.frame, photo.settings, photo.references, photo.strokes, viewpointOf(photo), span];
  const wanted = isNeeded ? JSON.stringify(occasion) : "";
  // Another window's run, or a restart, may have taken it away.
  if (wanted !== asked || (wanted && !own && !timer)) {
    asked = wanted;
    clearTimeout(timer);
    const ask = () => {
      preview(photo, { left, top, width, height, frame: photo.frame });
      timer = setTimeout(() => (timer = null), 10 * DELAY);
    };
    timer = wanted ? setTimeout(ask, DELAY) : null;
  }
  return isNeeded && !["done", "failed"].includes(own?.state);
}
