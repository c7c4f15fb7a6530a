// Making elements. Text only ever goes in as text nodes, so no name or payload can become markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves equal text alone, which keeps a selection and spares a screen reader. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
