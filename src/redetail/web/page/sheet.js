// One side of the viewer: a small copy of the whole picture, and over it the part in view at full detail.

import { pictureOf } from "./api.js";
import { cameraOf, cornerOf, regionInView } from "./camera.js";
import { element, keyed } from "./dom.js";

const OVERVIEW = 1536,
  SETTLE = 150; // pixels; milliseconds

export class Sheet {
  #detail = null; // the last part that has arrived
  #wanted = "";
  #timer;

  constructor(node, redraw) {
    this.node = node;
    this.redraw = redraw;
  }

  // `shown` has the picture's `kind`, its `source` and `size`, and perhaps a `preview` to lay over it.
  // Says whether all of that has loaded.
  draw(photo, shown) {
    const { kind, source, size, preview } = shown,
      { zoom } = cameraOf(photo),
      { left, top } = cornerOf(photo),
      region = [0, 0, photo.width, photo.height];
    const isReduced = Math.max(...size) > OVERVIEW,
      whole = { id: pictureOf(kind, source, { side: OVERVIEW }), region, isExact: !isReduced };
    const isCoarse = isReduced && zoom * devicePixelRatio * Math.max(photo.width, photo.height) > OVERVIEW;
    this.#want(isCoarse ? detailOf(photo, shown, whole) : null);
    const parts = [whole];
    if (this.#detail?.of === whole.id) parts.push(this.#detail);
    if (preview) {
      const id = pictureOf("result", preview.id, { side: 4096 });
      parts.push({ id, region: preview.region, isExact: true, isPreview: true });
    }
    const isLoaded = ({ id }) =>
      [...this.node.children].some((image) => image.dataset.id === id && image.naturalWidth && image.complete);
    // Until a result is there, the original stands in for it.
    const standIn = kind !== "original" &&
      !isLoaded(whole) && { id: pictureOf("original", photo.id, { side: OVERVIEW }), region };
    keyed(
      this.node,
      standIn ? [standIn, ...parts] : parts,
      ({ id }) => element("img", { src: id, alt: "", onload: this.redraw }),
      (image, part) => {
        const [x, y, width, height] = part.region.map((value) => value * zoom);
        Object.assign(image.style, {
          left: `${left + x}px`,
          top: `${top + y}px`,
          width: `${width}px`,
          height: `${height}px`,
        });
        // An original is smoothed until the enlargement beside it shows its pixels too.
        image.classList.toggle("sharp", Boolean(part.isExact) && zoom >= 2 * shown.finest);
        image.classList.toggle("preview", Boolean(part.isPreview));
        image.classList.toggle("loaded", isLoaded(part));
      },
    );
    return parts.every(isLoaded);
  }

  #want(detail) {
    if ((detail?.id ?? "") === this.#wanted) return;
    this.#wanted = detail?.id ?? "";
    clearTimeout(this.#timer);
    if (!detail) return void (this.#detail = null);
    this.#timer = setTimeout(async () => {
      const hasArrived = await element("img", { src: detail.id })
        .decode()
        .then(
          () => true,
          () => false,
        );
      if (this.#wanted !== detail.id) return;
      if (hasArrived) this.#detail = detail;
      else this.#wanted = ""; // ask again at the next redraw
      if (hasArrived) this.redraw();
    }, SETTLE);
  }
}

function detailOf(photo, { kind, source, size }, whole) {
  const scales = [size[0] / photo.width, size[1] / photo.height];
  const pixels = regionInView(photo).map((value, index) => Math.round(value * scales[index % 2])),
    [left, top, width, height] = pixels.map((value, index) => Math.max(value, index > 1));
  const longest = Math.max(width, height),
    side = Math.min(longest, Math.ceil((longest / scales[0]) * cameraOf(photo).zoom * devicePixelRatio), 8192);
  const id = pictureOf(kind, source, { left, top, width, height, side });
  return {
    id,
    of: whole.id,
    region: pixels.map((value, index) => value / scales[index % 2]),
    isExact: side === longest,
  };
}
