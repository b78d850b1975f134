// The map: draws one step of the method, and explains the row that is pointed at.
const canvas = byId("canvas");
const pen = canvas.getContext("2d");
const rows = [...points.number.keys()];
const DOT = Math.min(5, Math.max(2.1, 110 / Math.sqrt(rows.length)));
const LARGEST = prototypes.size.reduce((a, b) => Math.max(a, b), 1);
const MARGIN = 22;
// `merged` runs from 0 (rows in place) to 1 (rows drawn into their prototypes).
const view = { step: "given", merged: 0, axis: 0, zoom: 1, pan: [0, 0], group: null, pinned: null, row: null };
let rowAt = [];
let prototypeAt = [];
let frame = 0;

function layOut() {
  const size = [canvas.clientWidth, canvas.clientHeight];
  const scales = [0, 1].map((side) => {
    const axis = view.axis + side;
    // Fit to all but the few farthest rows, which would squeeze the rest; zooming out shows them.
    const sorted = Int32Array.from(points.axes[axis]).sort();
    const strays = Math.floor(sorted.length / 1000);
    const [low, high] = [sorted[strays], sorted.at(-1 - strays)];
    const stretch = ((side ? -1 : 1) * view.zoom * (size[side] - 2 * MARGIN)) / (high - low || 1);
    return (set, i) => size[side] / 2 + view.pan[side] + (set.axes[axis][i] - (low + high) / 2) * stretch;
  });
  const place = (set) => set.group.map((_, i) => scales.map((scale) => scale(set, i)));
  [rowAt, prototypeAt] = [place(points), place(prototypes)];
  [canvas.width, canvas.height] = size.map((length) => length * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  draw();
}

function paint(colour, alpha, outline) {
  pen.globalAlpha = alpha;
  pen.fillStyle = colour;
  pen.fill();
  if (!outline) return;
  [pen.strokeStyle, pen.lineWidth] = [outline, 1.2];
  pen.stroke();
}

function dot([x, y], radius, colour, alpha, outline) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  paint(colour, alpha, outline);
}

function diamond(p, alpha, outline) {
  const [x, y] = prototypeAt[p];
  const r = 3.5 + (prototypeAt.length > 300 ? 4 : 9) * Math.sqrt(prototypes.size[p] / LARGEST);
  pen.beginPath();
  for (const [dx, dy] of [[r, 0], [0, r], [-r, 0], [0, -r]]) pen.lineTo(x + dx, y + dy);
  pen.closePath();
  paint(groupOf(prototypes.group[p]).colour, alpha, outline);
}

function line(from, to, colour, alpha, width) {
  [pen.globalAlpha, pen.strokeStyle, pen.lineWidth] = [alpha, colour, width];
  pen.beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  pen.stroke();
}

// Picking a class in the legend fades the others.
const focus = (code) => (view.group === null || view.group === code ? 1 : 0.07);

function drawRow(i) {
  const own = points.prototype[i];
  const code = view.step === "final" || own < 0 ? points.group[i] : prototypes.group[own];
  const { colour } = groupOf(code);
  const centre = prototypeAt[own] ?? rowAt[i];
  if (view.step === "given" || view.merged > 0) dot(rowAt[i], DOT, NO_GROUP.colour, view.step === "given" ? 0.6 : 0.25);
  if (view.step === "given" || view.merged === 1) return;
  if (view.step === "clusters") line(rowAt[i], centre, colour, 0.16 * focus(code), 0.7);
  const at = rowAt[i].map((value, side) => value + view.merged * (centre[side] - value));
  const alpha = view.step === "final" ? 0.2 + 0.65 * points.confidence[i] : 0.6;
  dot(at, view.step === "final" ? DOT : 0.75 * DOT, colour, alpha * focus(code));
}

// Each class's name at the median of its rows, the largest first, where there is room.
function drawNames() {
  const members = groups.map(() => []);
  for (const i of rows) members[points.group[i]]?.push(rowAt[i]);
  const median = (places, side) => Float64Array.from(places, (at) => at[side]).sort()[places.length >> 1];
  const taken = [];
  Object.assign(pen, { font: `600 13px ${getComputedStyle(canvas).fontFamily}`, textAlign: "center" });
  Object.assign(pen, { globalAlpha: 1, lineWidth: 4, lineJoin: "round", strokeStyle: "#fff", fillStyle: "#1c2430" });
  for (const code of [...groups.keys()].sort((a, b) => groups[b].size - groups[a].size).slice(0, 200)) {
    if (!members[code].length || focus(code) < 1) continue;
    const name = groups[code].name.slice(0, 26);
    const half = pen.measureText(name).width / 2 + 4;
    const [x, y] = [median(members[code], 0), median(members[code], 1)];
    if (taken.some(([u, v, other]) => Math.abs(u - x) < half + other && Math.abs(v - y) < 18)) continue;
    taken.push([x, y, half]);
    const inside = Math.min(Math.max(x, half), canvas.clientWidth - half);
    if (Math.abs(inside - x) > half) continue;
    pen.strokeText(name, inside, y);
    pen.fillText(name, inside, y);
  }
}

function draw() {
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  rows.forEach(drawRow);
  if (view.step === "prototypes" || view.step === "clusters") {
    prototypes.group.forEach((code, p) => diamond(p, 0.95 * focus(code), "#fff"));
  } else {
    const labelled = rows.filter((i) => points.given[i] >= 0);
    const few = labelled.length <= 500;
    for (const i of few || view.step === "given" ? labelled : []) {
      const code = points.given[i];
      dot(rowAt[i], DOT + (few ? 2 : 0), groupOf(code).colour, focus(code), few && "#1c2430");
    }
  }
  if (view.step !== "given") drawNames();
  if (view.row === null) return;
  for (const [p] of points.votes[view.row]) {
    line(rowAt[view.row], prototypeAt[p], "#1c2430", 0.8, 1.2);
    diamond(p, 1, "#1c2430");
  }
  dot(rowAt[view.row], DOT + 5, "#fff", 1, "#1c2430");
  dot(rowAt[view.row], DOT + 1.5, groupOf(points.group[view.row]).colour, 1);
}

function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    const goal = view.step === "prototypes" ? 1 : 0;
    const still = view.step === "given" || matchMedia("(prefers-reduced-motion)").matches;
    view.merged = still || Math.abs(goal - view.merged) < 0.02 ? goal : view.merged + 0.18 * (goal - view.merged);
    draw();
    if (view.merged !== goal) redraw();
  });
}

function explain(i) {
  view.row = i;
  redraw();
  const pair = (...sides) => element("div", { className: "pair" }, ...sides);
  if (i === null) {
    const hint = "Point at a dot to read its row and see why it went where it did. Click to keep it here.";
    return byId("detail").replaceChildren(element("p", { className: "soft" }, hint));
  }
  const certainty = points.given[i] >= 0 ? "given label" : `confidence ${percent(points.confidence[i])}`;
  const hidden = points.given[i] < 0 && points.truth?.[i] >= 0;
  const votes = points.votes[i].map(([p, weight]) =>
    element(
      "div",
      { className: "vote" },
      pair(element("span", {}, groupName(prototypes.group[p]), styled("soft", ` · ${rowCount(prototypes.size[p])}`)), styled("", weight.toFixed(2))),
      element("p", { className: "soft", dir: "auto" }, prototypes.text[p]),
    ),
  );
  byId("detail").replaceChildren(
    pair(element("b", {}, groupName(points.group[i])), styled("soft", certainty)),
    element("div", { className: "soft" }, `Row ${points.number[i]}`, ...(hidden ? [" · hidden label: ", groupName(points.truth[i])] : [])),
    element("blockquote", { dir: "auto" }, points.text[i] || "(no text)"),
    element("h3", {}, votes.length ? prototypes.heading : "No prototype is similar to it"),
    ...votes,
  );
}

function pin(i) {
  view.pinned = i;
  explain(i);
}

function rowNear({ offsetX, offsetY }) {
  let [nearest, least] = [null, 14];
  rowAt.forEach(([x, y], i) => {
    const distance = Math.hypot(x - offsetX, y - offsetY);
    if (distance < least && focus(points.group[i]) === 1) [nearest, least] = [i, distance];
  });
  return nearest;
}

function zoomBy(factor, about = [0, 0]) {
  const zoom = Math.min(64, Math.max(0.5, view.zoom * factor));
  view.pan = view.pan.map((pan, side) => (zoom <= 1 ? 0 : about[side] + ((pan - about[side]) * zoom) / view.zoom));
  view.zoom = zoom;
  layOut();
}

function press(parent, chosen) {
  [...byId(parent).children].forEach((button, n) => (button.ariaPressed = String(n === chosen)));
}

function showStep(n) {
  [view.step, , byId("caption").textContent] = content.steps[n];
  press("steps", n);
  redraw();
}

let dragged = 0;
canvas.onpointerdown = () => (dragged = 0);
canvas.onpointermove = (event) => {
  if (event.buttons && view.zoom > 1) {
    dragged += Math.hypot(event.movementX, event.movementY);
    view.pan = [view.pan[0] + event.movementX, view.pan[1] + event.movementY];
    return layOut();
  }
  const row = rowNear(event) ?? view.pinned;
  if (row !== view.row) explain(row);
};
canvas.onpointerleave = () => explain(view.pinned);
canvas.onclick = (event) => dragged < 4 && pin(rowNear(event));
canvas.ondblclick = ({ offsetX, offsetY }) => zoomBy(2, [offsetX - canvas.clientWidth / 2, offsetY - canvas.clientHeight / 2]);
canvas.onkeydown = ({ key }) => {
  const move = { ArrowRight: 1, ArrowLeft: rows.length - 1 }[key];
  if (move) pin(view.row === null ? 0 : (view.row + move) % rows.length);
};
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(0.5);
byId("turn").hidden = points.axes.length === 2;
byId("turn").onclick = () => {
  view.axis = 2 - view.axis;
  byId("turn").ariaPressed = String(view.axis === 0);
  layOut();
};
content.steps.forEach(([, name], n) => {
  byId("steps").append(element("button", { onclick: () => showStep(n) }, element("b", {}, n + 1), name));
});
groups.forEach((_, code) => {
  const onclick = () => {
    view.group = view.group === code ? null : code;
    press("legend", view.group);
    redraw();
  };
  byId("legend").append(element("button", { onclick }, groupName(code)));
});
const sampled = rows.length < content.total ? `Showing ${whole(rows.length)} of ${whole(content.total)} rows. ` : "";
byId("sampling").textContent = `${sampled}Double-click to zoom, then drag.`;
layOut();
new ResizeObserver(layOut).observe(canvas);
showStep(content.steps.length - 1);
explain(null);
