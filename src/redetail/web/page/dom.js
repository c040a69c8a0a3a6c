// Small helpers for drawing. Text is only ever set as text.

export const $ = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// One whose request fails is asked for again, ever less often, for as long as it is on the page.
export function image(properties) {
  let wait = 250;
  async function onerror({ target }) {
    await pause((wait = Math.min(2 * wait, 8000)));
    if (target.isConnected && !target.naturalWidth) target.setAttribute("src", target.getAttribute("src"));
  }
  return element("img", { alt: "", onerror, ...properties });
}

// Touches only what differs, so that a screen reader does not hear it again and an open menu stays open.
export function set(node, properties) {
  for (const [name, value] of Object.entries(properties)) {
    const own = ["src", "href"].includes(name) ? node.getAttribute(name) : node[name]; // as given, and not resolved
    if (own !== value) node[name] = value;
  }
}

// Keeps one child for each item's id, so that focus survives a redraw.
export function keyed(parent, items, make, fill) {
  const kept = new Map([...parent.children].map((node) => [node.dataset.id, node]));
  const wanted = new Set(items.map((item) => item.id));
  for (const [id, node] of kept) if (!wanted.has(id)) node.remove();
  items.forEach((item, index) => {
    const node = kept.get(item.id) ?? make(item);
    node.dataset.id = item.id;
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
    fill?.(node, item);
  });
}

export function fillSelect(select, choices, value) {
  keyed(
    select,
    choices,
    ({ id }) => new Option("", id),
    (option, { label }) => set(option, { textContent: label }),
  );
  set(select, { value });
}

export const removeButton = (label, onclick) =>
  element("button", { className: "quiet command", textContent: "✕", ariaLabel: label, title: label, onclick });

// What this window has looked at, which outlives a reload.
export const remembered = {
  get: (key) => JSON.parse(sessionStorage.getItem(key)) ?? undefined,
  set: (key, value) => sessionStorage.setItem(key, JSON.stringify(value ?? null)),
};
