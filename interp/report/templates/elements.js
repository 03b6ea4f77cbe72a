// Building the page's elements. Text only ever enters it as text nodes.
const $ = (id) => document.getElementById(id);
const words = (name) => String(name).replaceAll("_", " ");
const tone = (right) => (right === undefined ? "" : right ? "good" : "bad");
const isWritten = (step) => step.start !== undefined;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const fill = (node, ...children) => node.replaceChildren(...present(children));
const ANSWER = "answer";

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of present(children)) node.append(child);
  return node;
}

const el = (name, attributes, ...children) =>
  furnish(document.createElement(name), attributes, children);
const svg = (name, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
const note = (...text) => el("p", { class: "note" }, text);
const heading = (name) => words(name).replace(/^./, (first) => first.toUpperCase());
const rounded = (number) =>
  String(Number.isInteger(number) ? number : Number(number.toFixed(Math.abs(number) < 0.1 ? 3 : 2)));

function button(text, act, attributes = {}) {
  return Object.assign(el("button", attributes, text), { onclick: act });
}

// Columns that are empty throughout are left out. On a phone, each cell is shown with its head.
function table(heads, rows) {
  const filled = [...heads.keys()].filter((column) => rows.some((row) => present([row[column]]).length));
  return el("table", {},
    el("thead", {}, el("tr", {}, filled.map((column) => el("th", {}, heads[column])))),
    el("tbody", {}, rows.map((row) =>
      el("tr", {}, filled.map((column) => el("td", { "data-label": heads[column] }, row[column]))))));
}

function unfold(node) {
  for (let fold = node?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

const choosable = (step) => ({ "data-step": step, tabindex: 0, role: "button" });

// Calls back with the step that is chosen inside `node`: by a click, Enter or Space.
function onChoice(node, choose) {
  node.onclick = node.onkeydown = (event) => {
    const chosen = event.target.closest("[data-step]");
    if (!chosen || (event.type === "keydown" && !["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    choose(chosen.dataset.step);
  };
}

// Scrolls the box around `node`, and not the page, until it shows.
function reveal(node, box) {
  const above = node.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (above < 0 || above > box.clientHeight - 40) box.scrollTop += above - box.clientHeight / 2;
}
