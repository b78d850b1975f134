// The content, and small builders. Strings become text nodes, so no text is ever read as markup.
"use strict";
const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const { groups, points, prototypes } = content;
const NO_GROUP = { name: "no label", colour: "#b9bfc7" };
const groupOf = (code) => groups[code] ?? NO_GROUP;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const whole = (number) => number.toLocaleString("en");
const rowCount = (number) => `${whole(number)} ${number === 1 ? "row" : "rows"}`;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const styled = (className, ...children) => element("span", { className }, ...children);

function groupName(code) {
  const { name, colour } = groupOf(code);
  const swatch = element("span", { className: "swatch", style: `background: ${colour}` });
  return styled("name", swatch, element("bdi", {}, name));
}

// Each column is [heading, class name, row => node, text or a list of them].
function table(columns, rows) {
  const head = columns.map(([heading, className]) => element("th", { className }, heading));
  const body = element("tbody");
  for (const row of rows) {
    const cells = columns.map(([, className, cell]) => element("td", { className }, ...[cell(row)].flat()));
    body.append(element("tr", {}, ...cells));
  }
  const grid = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  return element("div", { className: "scroll" }, grid);
}
