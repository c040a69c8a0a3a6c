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

  // `shown` has the picture's `kind`, its `result`, its `scale`, and perhaps a `preview` to lay over it.
  draw(photo, shown) {
    const { kind, result = "", scale, preview } = shown,
      { zoom } = cameraOf(photo),
      { left, top } = cornerOf(photo);
    const whole = {
      id: pictureOf(photo, kind, { result, side: OVERVIEW }),
      region: [0, 0, photo.width, photo.height],
      scale,
    };
    const isReduced = Math.max(photo.width, photo.height) * scale > OVERVIEW;
    this.#want(
      isReduced && zoom * devicePixelRatio * Math.max(photo.width, photo.height) > OVERVIEW
        ? detailOf(photo, shown, whole)
        : null,
    );
    const parts = [{ ...whole, isExact: !isReduced }];
    if (this.#detail?.of === whole.id) parts.push(this.#detail);
    if (preview) {
      const id = pictureOf(photo, "result", { result: preview.id, side: 4096 });
      parts.push({ id, region: preview.region, scale: preview.scale, isExact: true, isPreview: true });
    }
    keyed(
      this.node,
      parts,
      ({ id }) => element("img", { src: id, alt: "" }),
      (image, part) => {
        const [x, y, width, height] = part.region.map((value) => value * zoom);
        Object.assign(image.style, {
          left: `${left + x}px`,
          top: `${top + y}px`,
          width: `${width}px`,
          height: `${height}px`,
        });
        // An original is smoothed until the enlargement beside it shows its pixels too.
        image.classList.toggle("sharp", part.isExact && zoom >= 2 * shown.finest);
        image.classList.toggle("preview", Boolean(part.isPreview));
      },
    );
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

function detailOf(photo, { kind, result = "", scale }, whole) {
  const region = regionInView(photo),
    [left, top, width, height] = region.map((value) => value * scale);
  const longest = Math.max(width, height),
    onScreen = (longest / scale) * cameraOf(photo).zoom * devicePixelRatio;
  const side = Math.min(longest, Math.ceil(onScreen), 8192);
  const id = pictureOf(photo, kind, { result, left, top, width, height, side });
  return { id, of: whole.id, region, scale, isExact: side === longest };
}
