// One side of the viewer: a small copy of the whole picture, and over it the part in view at full detail.

import { pictureOf } from "./api.js";
import { cameraOf, cornerOf, regionInView } from "./camera.js";
import { element, image, keyed, set } from "./dom.js";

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

  // `shown` has the picture's `kind`, its `source`, `frame` and `size`, and perhaps a `preview` to lay over it.
  // Says whether all of that has loaded.
  draw(photo, shown) {
    const { kind, source, frame = 0, size, preview } = shown,
      { zoom } = cameraOf(photo),
      { left, top } = cornerOf(photo),
      region = [0, 0, photo.width, photo.height];
    // A picture keeps its element from frame to frame, so the last frame stays until the next has come.
    const overview = (kind, id, frame) => ({
      id: kind + id,
      src: pictureOf(kind, id, { side: OVERVIEW, frame }),
      region,
    });
    const isReduced = Math.max(...size) > OVERVIEW,
      whole = { ...overview(kind, source, frame), isExact: !isReduced };
    const isCoarse = isReduced && zoom * devicePixelRatio * Math.max(photo.width, photo.height) > OVERVIEW;
    this.#want(isCoarse && !photo.isPlaying ? detailOf(photo, shown, whole) : null);
    const parts = [whole];
    if (this.#detail?.of === whole.src) parts.push(this.#detail);
    if (preview) {
      const src = pictureOf("result", preview.id, { side: 4096 });
      parts.push({ id: src, src, region: preview.region, isExact: true, isPreview: true });
    }
    const nodeOf = ({ id }) => [...this.node.children].find((node) => node.dataset.id === id);
    // Until a result is there, the original stands in for it.
    if (["result", "map"].includes(kind) && !nodeOf(whole)?.naturalWidth)
      parts.unshift(overview("original", photo.id, photo.frame));
    keyed(
      this.node,
      parts,
      () => image({ onload: () => this.redraw() }),
      (node, part) => {
        const [x, y, width, height] = part.region.map((value) => value * zoom);
        set(node, { src: part.src });
        Object.assign(node.style, {
          left: `${left + x}px`,
          top: `${top + y}px`,
          width: `${width}px`,
          height: `${height}px`,
        });
        // An original is smoothed until the enlargement beside it shows its pixels too.
        node.classList.toggle("sharp", Boolean(part.isExact) && zoom >= 2 * shown.finest);
        node.classList.toggle("preview", Boolean(part.isPreview));
        node.classList.toggle("loaded", node.naturalWidth > 0);
      },
    );
    return parts.map(nodeOf).every((node) => node.naturalWidth && node.complete);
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

function detailOf(photo, { kind, source, frame = 0, size }, whole) {
  const scales = [size[0] / photo.width, size[1] / photo.height];
  const pixels = regionInView(photo).map((value, index) => Math.round(value * scales[index % 2])),
    [left, top, width, height] = pixels.map((value, index) => Math.max(value, index > 1));
  const longest = Math.max(width, height),
    side = Math.min(longest, Math.ceil((longest / scales[0]) * cameraOf(photo).zoom * devicePixelRatio), 8192);
  const id = pictureOf(kind, source, { left, top, width, height, side, frame });
  return {
    id,
    src: id,
    of: whole.src,
    region: pixels.map((value, index) => value / scales[index % 2]),
    isExact: side === longest,
  };
}
