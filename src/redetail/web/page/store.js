// What the page shows: the server's list as it was last heard, with the commands that are still on their way already
// applied to it. All else, messages included, is drawn from that.

import { keepingFocus } from "./access.js";
import { call } from "./api.js";
import { pause, remembered } from "./dom.js";

const PATIENCE = 4000; // milliseconds, until a server that is silent is reported

export const state = {
  menus: null,
  photos: [],
  removals: [], // those that can still be taken back
  disk: null, // the bytes that are `used`, how many of them by what is `removed`, and whether it `isFull`
  chosen: location.hash.slice(1),
  offline: false,
  brushing: false,
  remarks: [], // each has a `text`, and is shown for as long as it `holds()`
};

const views = [];
const pending = (remembered.get("pending") ?? []).map((command) => ({ ...command, predict: (photos) => photos }));
let heard = null,
  refused = null; // the kind of command that was last refused, until one of that kind succeeds

export const subscribe = (view) => views.push(view);
export const chosenPhoto = () => state.photos.find((photo) => photo.id === state.chosen) ?? state.photos[0];
export const currentResult = (photo) => photo.results.find((result) => result.current);
export const isActive = (job) => job?.state === "queued" || job?.state === "running";
export const hasUnsent = () => pending.some((command) => command.predict);
export const taskOf = (settings) => state.menus.tasks.find((task) => task.id === settings.task);
export const listedOnServer = () => heard?.photos ?? [];

export function update(changes = {}) {
  Object.assign(state, changes);
  if (state.menus) keepingFocus(() => views.forEach((view) => view()));
}

export function choose(id) {
  history.replaceState(null, "", `#${id}`);
  update({ chosen: id });
}

export const remark = (text, holds) => update({ remarks: [...state.remarks, { text, holds }] });

function derive(changes) {
  remembered.set(
    "pending",
    pending.filter((command) => command.predict),
  );
  const photos = pending.reduce((list, { predict }) => predict?.(list) ?? list, listedOnServer());
  update({ ...changes, photos, remarks: state.remarks.filter(({ holds }) => holds()) });
}

export function accept(answer) {
  if (heard?.server !== answer.server || heard.moment < answer.moment) heard = answer;
  derive({ removals: heard.removals, disk: heard.disk, offline: false });
}

function ask(path, body) {
  const timer = setTimeout(() => update({ offline: true }), PATIENCE);
  return call(path, body).finally(() => clearTimeout(timer));
}

// Commands go one at a time and in order. Each may be given twice, so one that gets no answer is given again.
// Those that are still to be sent outlive a reload. `predict(photos)` gives the list as it will be afterwards.
export function command(name, body, predict) {
  pending.push({ name, body, predict });
  derive();
  if (pending.length === 1) sendAll();
}

// Of a series of changes, as from a slider, only the last need be sent.
export function withdraw(isOutdated) {
  if (pending.length > 1 && isOutdated(pending.at(-1))) pending.pop();
}

async function sendAll() {
  while (pending.length) {
    const answer = await ask(`/${pending[0].name}`, pending[0].body).catch((refusal) => refusal);
    if (answer.status === 0) {
      update({ offline: true });
      await pause(500);
      continue;
    }
    const { name } = pending.shift(),
      isLast = !pending.length;
    if (answer instanceof Error) {
      refused = name;
      remark(answer.message, () => refused === name);
      derive();
    } else {
      if (refused === name) refused = null;
      accept(answer);
    }
    if (isLast) return; // a command that drawing has just given has a loop of its own
  }
}

export async function keepInStep() {
  sendAll();
  for (let failures = 0; ;) {
    try {
      if (failures || !state.menus) state.menus = await ask("/menus");
      accept(await ask(""));
      failures = 0;
    } catch (error) {
      if (error.status === undefined) reportError(error);
      else if (++failures > 1) update({ offline: true });
    }
    for (let waited = 0; waited < 1000; waited += 250) {
      await pause(250);
      if (failures || state.photos.some((photo) => [photo.preview, ...photo.results].some(isActive))) break;
    }
  }
}
