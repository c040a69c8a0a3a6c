// The chosen photo's settings and references.

import { canBrush } from "./brush.js";
import { change, remove } from "./commands.js";
import { $, element, fillSelect, keyed, removeButton, set } from "./dom.js";
import { shownFields } from "./fields.js";
import { fillThumbnail } from "./list.js";
import { chosenPhoto, state, taskOf } from "./store.js";
import { isAwaited } from "./uploads.js";
import { arrivalOf, dimensions, nameOf, percent } from "./words.js";

const PER_INCH = { px: 2.54, cm: 2.54, mm: 25.4, in: 1 }; // a size in pixels is told in centimetres
const fields = $("settings").elements;

export function drawSettings() {
  const photo = chosenPhoto();
  set(document.querySelector("aside"), { hidden: !photo });
  if (!photo) return;
  const { settings } = photo,
    { enlarges } = taskOf(settings),
    shown = shownFields(settings),
    { tasks, models, formats } = state.menus;
  set($("name"), { textContent: nameOf(photo) });
  set($("settings"), { hidden: Boolean(photo.error) });
  for (const name in shown) if (fields[name]) set(fields[name].closest("label"), { hidden: !shown[name] });
  set($("exact-size"), { hidden: !settings.exact });
  set($("final-size"), { textContent: finalSize(photo) });
  set($("open-brush"), { hidden: !canBrush(photo) });
  set($("reference-field"), { hidden: !shown.references || Boolean(photo.error) });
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
  const isOffered = !settings.model || named.some(({ id }) => id === settings.model);
  if (!isOffered) named.push({ id: settings.model, label: `${settings.model} (not on offer)` });
  fillSelect(fields.task, tasks, settings.task);
  fillSelect(
    fields.scale,
    scales.map((factor) => ({ id: String(factor), label: `×${factor}` })),
    String(settings.scale),
  );
  fillSelect(fields.model, [{ id: "", label: "The usual one" }, ...named], settings.model);
  fillSelect(fields.format, [{ id: "auto", label: "The photo's own format" }, ...formats], settings.format);
  for (const name of ["strength", "width", "height", "unit", "dpi"])
    set(fields[name], { value: String(settings[name]) });
  for (const name of ["fast", "dust", "unfade", "exact"]) fields[name].checked = settings[name];
  set(fields.strength, { ariaValueText: percent(settings.strength) });
  set(fields.dpi, { placeholder: settings.unit === "px" ? "" : "300" });
  set($("strength-value"), { textContent: percent(settings.strength) });
}

function finalSize({ plan, settings: { unit }, width }) {
  if (!plan) return "";
  const lengths = plan.size.map((side) => Number(((side / plan.dpi) * PER_INCH[unit]).toFixed(1)));
  const printed = plan.dpi ? `: ${dimensions(...lengths)} ${unit.replace("px", "cm")} at ${plan.dpi} dpi` : "";
  const smaller = plan.size[0] < width ? " That is smaller than the photo." : "";
  return `The result will be ${dimensions(...plan.size)} pixels${printed}.${smaller}`;
}

function makeReference(reference) {
  const text = element("span", {}, element("b", { textContent: reference.name }), element("small"));
  const card = element("span", { className: "card" }, element("span", { className: "thumbnail" }), text);
  return element(
    "li",
    {},
    card,
    removeButton(`Remove the reference ${reference.name}`, () => remove([reference])),
  );
}

function fillReference(row, reference) {
  fillThumbnail(row.querySelector(".thumbnail"), reference);
  const textContent = reference.error ?? (isAwaited(reference) ? arrivalOf(reference) : "");
  set(row.querySelector("small"), { className: reference.error ? "failed" : "", textContent });
}

// At each movement and key, so that nothing of the old settings stays on offer.
$("settings").oninput = ({ target: { name, value, checked } }) => {
  const changes = {
    [name]: { boolean: checked, number: Number(value), string: value }[typeof state.menus.defaults[name]],
  };
  const [, number, unit] = (["width", "height"].includes(name) && value.match(/^(.*?) *(px|cm|mm|in)$/i)) || [];
  if (unit) Object.assign(changes, { [name]: number, unit: unit.toLowerCase() });
  if (name === "task" && !taskOf(changes).enlarges) changes.exact = false; // whoever picks it expects the same size
  if (name === "task" || name === "scale") changes.model = ""; // most models serve one task at one scale
  change([chosenPhoto()], changes);
};
$("settings").onsubmit = (event) => event.preventDefault();
$("use-for-all").onclick = () => change(state.photos, chosenPhoto().settings);
