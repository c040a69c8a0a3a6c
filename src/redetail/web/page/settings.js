// The chosen photo's settings and references.

import { change, remove } from "./commands.js";
import { $, element, fillSelect, keyed, removeButton, set } from "./dom.js";
import { fillThumbnail } from "./list.js";
import { chosenPhoto, state, taskOf } from "./store.js";
import { isAwaited } from "./uploads.js";
import { arrivalOf, percent } from "./words.js";

const fields = $("settings").elements;

export function drawSettings() {
  const photo = chosenPhoto();
  set(document.querySelector("aside"), { hidden: !photo });
  if (!photo) return;
  const { settings } = photo,
    { enlarges, takesReferences } = taskOf(settings),
    { tasks, models, formats } = state.menus;
  set($("name"), { textContent: photo.name });
  set($("settings"), { hidden: Boolean(photo.error) });
  set($("scale-field"), { hidden: !enlarges });
  set($("reference-field"), { hidden: !takesReferences || Boolean(photo.error) });
  set($("use-for-all"), { hidden: state.photos.length < 2 });
  keyed($("references"), photo.references, makeReference, fillReference);

  const scales = [...new Set(models.flatMap((model) => model.scales))].filter((factor) => factor > 1).sort();
  const fits = (model) =>
    enlarges
      ? model.task === settings.task && model.scales.includes(settings.scale)
      : model.scales.includes(1) && (model.scales.length > 1 || [settings.task, "restore"].includes(model.task));
  const named = models
    .filter(fits)
    .map(({ name, about }) => ({ id: name, label: about ? `${about} (${name})` : name }));
  fillSelect(fields.task, tasks, settings.task);
  fillSelect(
    fields.scale,
    scales.map((factor) => ({ id: String(factor), label: `×${factor}` })),
    String(settings.scale),
  );
  fillSelect(fields.model, [{ id: "", label: "The usual one" }, ...named], settings.model);
  fillSelect(fields.format, [{ id: "auto", label: "The photo's own format" }, ...formats], settings.format);
  for (const name of ["strength", "width", "height", "dpi"]) set(fields[name], { value: String(settings[name]) });
  set($("strength-value"), { textContent: percent(settings.strength) });
}

function makeReference(reference) {
  const text = element("span", {}, element("b", { textContent: reference.name }), element("small"));
  const card = element("span", { className: "card" }, element("span", { className: "thumbnail" }), text);
  const onclick = () => {
    remove([reference]);
    $("add-reference").focus();
  };
  return element("li", {}, card, removeButton(`Remove the reference ${reference.name}`, onclick));
}

function fillReference(row, reference) {
  fillThumbnail(row.querySelector(".thumbnail"), reference);
  const textContent = reference.error ?? (isAwaited(reference) ? arrivalOf(reference) : "");
  set(row.querySelector("small"), { className: reference.error ? "failed" : "", textContent });
}

// At each movement and key, so that nothing of the old settings stays on offer.
$("settings").oninput = ({ target: { name, value } }) => {
  const changes = { [name]: ["scale", "strength"].includes(name) ? Number(value) : value };
  if (name === "task" || name === "scale") changes.model = ""; // most models serve one task at one scale
  change([chosenPhoto()], changes);
};
$("settings").onsubmit = (event) => event.preventDefault();
$("use-for-all").onclick = () => change(state.photos, chosenPhoto().settings);
