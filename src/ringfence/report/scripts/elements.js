// Making elements and wording numbers. A page's scripts are joined into one module, with this one first.
// Text from the data only ever becomes a text node or an attribute's value, and never markup.

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

const data = JSON.parse(byId("data").textContent);

/** An HTML element with these properties. Its children are elements or text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** An SVG element with these attributes. */
function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** A character as JSON and TOML escape it. */
function escaped(character) {
  const units = character.split("");
  return units.map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}

/** Control characters can hide or reorder text, so they are spelled out. */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escaped);
}

const thousands = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;

const PAPER_WIDTH = 690; // in pixels, between the margins

/** Calls `draw` now, whenever `target` has a new width, and for a print. `draw` gets the scale of the paper. */
function drawAtEachWidth(target, draw) {
  new ResizeObserver(() => draw(1)).observe(target);
  addEventListener("beforeprint", () => draw(PAPER_WIDTH / document.querySelector("main").clientWidth));
  addEventListener("afterprint", () => draw(1));
  draw(1);
}
