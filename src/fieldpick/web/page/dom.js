// Elements are made here, with strings as text nodes, so that no name is ever read as markup.

export const $ = (selector) => document.querySelector(selector);

export function make(tag, { style, pressed, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  if (pressed !== undefined) element.setAttribute("aria-pressed", pressed);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function drawing(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const swatch = (background) => make("span", { className: "swatch", style: { background } });
export const text = (words) => make("span", { className: "text", title: words }, words);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const spoken = (message) => message.replaceAll(/`([^`]*)`/g, "“$1”"); // messages are written for a terminal
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let hiding;
export function toast(message) {
  Object.assign($("#toast"), { textContent: spoken(message), hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("#toast").hidden = true), 2000 + 50 * message.length);
}
