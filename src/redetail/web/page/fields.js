// Which settings are shown. Only those apply: `Settings.as_shown` in order.py is the other half of this rule.

import { state, taskOf } from "./store.js";

export function shownFields(settings) {
  const { enlarges, hasFast, mendsPrints, takesReferences } = taskOf(settings),
    { exact } = settings;
  return {
    scale: enlarges,
    fast: hasFast,
    model: !(hasFast && settings.fast),
    dust: mendsPrints,
    unfade: mendsPrints,
    strokes: mendsPrints && settings.dust,
    width: exact,
    height: exact,
    unit: exact,
    dpi: exact,
    references: takesReferences,
  };
}

// What would be made of the photo now, in the form of a result's settings.
export function asShown({ settings, references, strokes }) {
  const usual = { ...state.menus.defaults, scale: 1, references: [], strokes: 0 },
    hidden = Object.entries(shownFields(settings)).filter(([, isShown]) => !isShown);
  const own = { ...settings, references: references.map(({ name }) => name), strokes: strokes.length };
  return { ...own, ...Object.fromEntries(hidden.map(([name]) => [name, usual[name]])) };
}
