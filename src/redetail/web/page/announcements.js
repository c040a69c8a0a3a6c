// Tells a screen reader of each result as it ends, whichever photo is chosen.

import { $ } from "./dom.js";
import { isActive, state } from "./store.js";
import { describe, nameOf, warningsOf } from "./words.js";

let known = null; // the results that have ended

export function announce() {
  if (!state.disk) return;
  const ended = state.photos.flatMap((photo) =>
    photo.results.filter((result) => !isActive(result)).map((result) => ({ photo, result })),
  );
  const news = ended.filter(({ result }) => known && !known.has(result.id));
  known ??= new Set();
  for (const { result } of ended) known.add(result.id);
  if (news.length) $("announcement").textContent = news.map(sentence).join(" ");
}

function sentence({ photo, result }) {
  const outcome = result.error ? `failed: ${result.error}` : ["is ready.", ...warningsOf(result)].join(" ");
  return `${nameOf(photo)}, result ${result.number} (${describe(result.settings)}) ${outcome}`;
}
