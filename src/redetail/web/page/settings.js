// The chosen photo's settings and references.

import { thumbnailOf } from "./api.js";
import { $, element, fillSelect, keyed, removeButton, set } from "./dom.js";
import { act, chosenPhoto, state, update } from "./store.js";
import { percent } from "./words.js";

const fields = $("settings").elements;
let unsettled = 0; // changes that the server has not yet confirmed, which a redraw must not undo
let isSliding = false;

export function drawSettings() {
  const photo = chosenPhoto();
  set(document.querySelector("aside"), { hidden: !photo });
  if (!photo) return;
  const { task, scale, model, strength, format } = photo.settings,
    enlarges = task === "upscale";
  set($("name"), { textContent: photo.name });
  set($("settings"), { hidden: Boolean(photo.error) });
  set($("scale-field"), { hidden: !enlarges });
  set($("reference-field"), { hidden: !enlarges || Boolean(photo.error) });
  set($("use-for-all"), { hidden: state.photos.length < 2 });
  keyed($("references"), photo.references, (reference) => makeReference(photo, reference));
  if (unsettled || isSliding) return;

  const scales = [...new Set(state.models.map((offered) => offered.scale))].filter((factor) => factor > 1).sort();
  const fits = (offered) =>
    enlarges ? offered.task === task && offered.scale === scale : [task, "restore"].includes(offered.task);
  const models = state.models
    .filter(fits)
    .map(({ name, about }) => ({ id: name, label: about ? `${about} (${name})` : name }));
  fillSelect(
    fields.scale,
    scales.map((factor) => ({ id: String(factor), label: `×${factor}` })),
    String(scale),
  );
  fillSelect(fields.model, [{ id: "", label: "Automatic: chosen from the picture" }, ...models], model);
  for (const [name, value] of Object.entries({ task, strength, format })) set(fields[name], { value: String(value) });
  set($("strength-value"), { textContent: percent(strength) });
}

function makeReference(photo, reference) {
  const picture = element("img", { alt: "", src: thumbnailOf(photo, reference) });
  const card = element("span", { className: "card" }, picture, element("b", { textContent: reference.name }));
  const remove = () => act("DELETE", `/${photo.id}/references/${reference.id}`).then(() => $("add-reference").focus());
  return element("li", {}, card, removeButton(`Remove the reference ${reference.name}`, remove));
}

$("settings").onchange = async ({ target: { name, value } }) => {
  const changes = { [name]: ["scale", "strength"].includes(name) ? Number(value) : value };
  if (name === "task" || name === "scale") changes.model = ""; // a model serves one task at one scale
  isSliding = false;
  unsettled++;
  await act("PATCH", `/${chosenPhoto().id}`, changes);
  unsettled--;
  update({});
};
fields.strength.oninput = () => {
  isSliding = true;
  $("strength-value").textContent = percent(fields.strength.value);
};
fields.strength.onblur = () => (isSliding = false);
$("use-for-all").onclick = () => act("PATCH", "", chosenPhoto().settings);
