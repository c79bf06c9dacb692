// Builds elements. A string among the children is always text.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A function among the attributes is a listener. What is null or false is left out. */
function filled(element, attributes = {}, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

/** Shows an element with this text, or hides it if there is none. */
export function showText(element, text) {
  element.textContent = text;
  element.hidden = !text;
}

/** Tells a screen reader. */
export function announce(text) {
  byId("announcer").textContent = text;
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
