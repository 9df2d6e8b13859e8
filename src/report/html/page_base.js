// Elements, quantities and controls. Users' text enters the page only as text nodes and attribute values.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) continue;
    if (name === "style") for (const key in value) node.style.setProperty(key, value[key]);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function replace(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

function showSection(id, ...children) {
  replace(document.getElementById(id), children).hidden = !children.length;
}

const readData = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));
const breakable = (path) => path.split(/(?=[.[])/).map((step) => [html("wbr"), step]);
const hint = (...children) => html("p", { class: "hint" }, children);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const count = (number) => Math.round(number).toLocaleString("en-US");

// As the text report writes sizes.
function bytes(size) {
  const names = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
  let value = Math.abs(size);
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < names.length; unit++) value /= 1000;
  const digits = !unit || value >= 99.95 ? 0 : unit >= 3 && value < 9.995 ? 2 : 1;
  return `${size <= -0.5 ? "−" : ""}${value.toFixed(digits)} ${names[unit]}`;
}

const roundBytes = (size) => (size ? bytes(size).replace(/(\.\d*?)0+ /, "$1 ").replace(". ", " ") : "0");

function timeUnit(seconds) {
  if (seconds < 300) return { size: 1, name: "s" };
  return seconds < 300 * 60 ? { size: 60, name: "min" } : { size: 3600, name: "h" };
}

const duration = (seconds, unit = timeUnit(seconds)) => `${+(seconds / unit.size).toFixed(3)} ${unit.name}`;

// Round numbers from low to high, at most about `most` of them, and no closer than `least`.
function ticks(low, high, most, least = 0) {
  const rough = Math.max((high - low) / most, least, 1e-9);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) => (first + i) * gap);
}

// A row of buttons of which one is pressed.
function switcher(label, names, chosen, onChoice) {
  const press = (index) => buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  const buttons = names.map((name, i) => html("button", { onclick: () => (press(i), onChoice(i)) }, name));
  press(chosen);
  return html("div", { class: "switcher", role: "group", "aria-label": label }, buttons);
}

const heading = (tag, title, ...controls) => html("div", { class: "heading" }, html(tag, {}, title), controls);

// Drawings are made at their real size, so that their text is. This calls `draw` whenever the width changes.
function whenResized(node, draw) {
  let width = 0;
  new ResizeObserver(() => {
    if (node.clientWidth && node.clientWidth !== width) requestAnimationFrame(draw);
    width = node.clientWidth;
  }).observe(node);
  return node;
}
