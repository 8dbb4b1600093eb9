// DOM and text utilities.
export const getElement = (id) => document.getElementById(id);

// Create a `tag` element. Strings in `children` become text nodes. `properties.innerHTML` must be
// HTML that the server has escaped or sanitized.
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const signatureByParent = new WeakMap();

// Rebuild the children of `parent` from `items`, but only if `items` has changed, because replacing
// an element cancels a click that is in progress.
export function renderChildren(parent, items, createChild) {
  const signature = JSON.stringify(items);
  if (signatureByParent.get(parent) !== signature)
    parent.replaceChildren(...items.map(createChild));
  signatureByParent.set(parent, signature);
}

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const roundPoints = (points) => Number(points.toFixed(6));
// Return the trimmed, non-empty lines of `text`.
export const splitLines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

// Parse `text` as a non-negative decimal number, or return NaN.
export function parsePoints(text) {
  const normalizedText = text.normalize("NFKC").trim().replace(/[,。]/, ".");
  return /^(\d+\.?\d*|\.\d+)$/.test(normalizedText) ? Number(normalizedText) : NaN;
}

export function setStatus(text, className = "soft") {
  Object.assign(getElement("status"), { textContent: text, className });
}
