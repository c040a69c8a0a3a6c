// The server's list as it was last heard, and the little that only this window knows. All else is drawn from it.

import { call } from "./api.js";

export const state = {
  models: [],
  photos: [],
  chosen: location.hash.slice(1),
  waiting: 0, // files not yet uploaded
  offline: false,
  problems: [],
  lost: [], // the photos of a server that has since been restarted
};

const views = [];
let heard = null;

export const subscribe = (view) => views.push(view);
export const chosenPhoto = () => state.photos.find((photo) => photo.id === state.chosen) ?? state.photos[0];
export const currentResult = (photo) => photo.results.find((result) => result.current);
export const isActive = (job) => job?.state === "queued" || job?.state === "running";

export function update(changes) {
  Object.assign(state, changes);
  for (const view of views) view();
}

export function choose(id) {
  history.replaceState(null, "", `#${id}`);
  update({ chosen: id });
}

export function accept(answer) {
  const restarted = heard && heard.album !== answer.album;
  if (restarted || !heard || heard.moment < answer.moment) {
    heard = answer;
    update({ photos: answer.photos, offline: false, lost: restarted ? [...state.lost, ...state.photos] : state.lost });
  }
  return answer;
}

export const report = (error) => update({ problems: [...new Set([...state.problems, error.message])] });

// One at a time, so that a change of settings arrives before the run that follows it.
let acting = Promise.resolve();
export const act = (method, path, body) =>
  (acting = acting.then(() => call(method, `photos${path}`, body)).then(accept, report));

export async function keepInStep() {
  for (let failures = 0; ;) {
    try {
      if (failures || !state.models.length) state.models = await call("GET", "models");
      accept(await call("GET", "photos"));
      failures = 0;
    } catch {
      if (++failures > 1) update({ offline: true });
    }
    for (let waited = 0; waited < 1500; waited += 250) {
      await new Promise((resume) => setTimeout(resume, 250));
      if (!failures && state.photos.some((photo) => [photo.preview, ...photo.results].some(isActive))) break;
    }
  }
}
