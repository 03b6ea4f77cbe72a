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
  node.append(...present(children));
  return node;
}

const el = (name, attributes, ...children) =>
  furnish(document.createElement(name), attributes, children);
const svg = (name, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
const note = (...text) => el("p", { class: "note" }, text);
const table = (heads, rows) =>
  el("table", {},
    el("thead", {}, el("tr", {}, heads.map((head) => el("th", {}, head)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))))));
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
