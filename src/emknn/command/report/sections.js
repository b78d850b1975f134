// The heading, and everything below the map.
const PLOT = { width: 560, height: 190, left: 70, right: 12, top: 14, bottom: 38 };
const WIDEST_MATRIX = 40;
const plotX = (share) => PLOT.left + share * (PLOT.width - PLOT.left - PLOT.right);
const plotY = (share) => PLOT.height - PLOT.bottom - share * (PLOT.height - PLOT.top - PLOT.bottom);

function section(id, heading, summary, ...children) {
  byId(id).hidden = false;
  byId(id).append(element("h2", {}, heading), element("p", { className: "soft" }, summary), ...children);
}

// Ticks are [share of the axis, text].
function plot(title, xTicks, yTicks, marks) {
  const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);
  return shape(
    "svg",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title },
    ...yTicks.flatMap(([at, text]) => [
      shape("path", { d: `M${plotX(0)} ${plotY(at)}H${plotX(1)}`, stroke: "var(--line)" }),
      label(plotX(0) - 8, plotY(at) + 4, "end", text),
    ]),
    ...xTicks.map(([at, text]) => label(plotX(at), plotY(0) + 17, at < 1 ? "middle" : "end", text)),
    label(plotX(0.5), PLOT.height - 3, "middle", title),
    ...marks,
  );
}

function showGroups() {
  const most = groups.reduce((largest, group) => Math.max(largest, group.size), 1);
  const bar = ({ size, colour }) => element("div", { style: `width: ${(100 * size) / most}%; background: ${colour}` });
  const columns = [
    [content.noun, "", groupName],
    ["rows", "number", (code) => whole(groups[code].size)],
    ["", "", (code) => element("div", { className: "bar" }, bar(groups[code]))],
  ];
  if ("given" in groups[0]) columns.push(["labels given", "number", (code) => whole(groups[code].given)]);
  if (groups.some((group) => group.terms.length)) {
    columns.push(["what marks it out", "", (code) => groups[code].terms.map((term) => styled("term", term))]);
  }
  const heading = content.noun === "class" ? "Classes" : "Clusters";
  section("groups", heading, `How all ${whole(content.total)} rows are shared out.`, table(columns, groups.keys()));
}

function showTrust() {
  const { summary, histogram } = content.trust;
  const most = Math.max(...histogram, 1);
  const bars = histogram.map((n, bin) => {
    const box = { x: plotX(bin / 10) + 2, width: plotX(0.1) - plotX(0) - 4, y: plotY(n / most), height: plotY(0) - plotY(n / most) };
    return shape("rect", { ...box, rx: 2, fill: "var(--accent)" }, shape("title", {}, rowCount(n)));
  });
  const xTicks = [0, 0.2, 0.4, 0.6, 0.8, 1].map((at) => [at, percent(at)]);
  section("trust", "How far to trust it", summary, plot("rows by confidence", xTicks, [[0, "0"], [1, whole(most)]], bars));
}

function showCurve() {
  const { curve } = content;
  if (!curve.length) return section("curve", "The EM curve", "No EM step was needed.");
  const [low, high] = [Math.min(...curve), Math.max(...curve)];
  const across = (step) => (curve.length > 1 ? step / (curve.length - 1) : 0.5);
  const places = curve.map((value, step) => [plotX(across(step)), plotY(high > low ? (value - low) / (high - low) : 0)]);
  const marks = [shape("polyline", { points: places.join(" "), fill: "none", stroke: "var(--accent)", "stroke-width": 2 })];
  if (curve.length <= 40) marks.push(...places.map(([cx, cy]) => shape("circle", { cx, cy, r: 3, fill: "var(--accent)" })));
  const xTicks = [...curve.keys()].filter((step) => step % Math.ceil(curve.length / 10) === 0).map((step) => [across(step), step + 1]);
  const decimals = Math.min(5, Math.max(0, 1 - Math.floor(Math.log10(high - low || 1))));
  const yTicks = (high > low ? [0, 0.5, 1] : [0]).map((at) => [at, (low + at * (high - low)).toFixed(decimals)]);
  const summary = "The mean log-likelihood of a row at each step: the higher, the better the mixture fits.";
  section("curve", "The EM curve", summary, plot("EM step", xTicks, yTicks, marks));
}

function showEvaluation({ classes, confusion }) {
  const share = (heading, key) => [heading, "number", (code) => (classes[code].hidden ? percent(classes[code][key], 1) : "–")];
  const columns = [["class", "", groupName], ["hidden labels", "number", (code) => whole(classes[code].hidden)]];
  columns.push(share("precision", "precision"), share("recall", "recall"), share("F1", "f1"), share("plain KNN F1", "plain_knn_f1"));
  section("evaluation", "Class by class", "Scored on the hidden labels, over all draws. The map shows the last draw.", table(columns, groups.keys()));
  if (groups.length > WIDEST_MATRIX) return;
  const counts = groups.map((_, taken) => [taken + 1, "number", (code) => (confusion[code][taken] ? whole(confusion[code][taken]) : "")]);
  const matrix = table([["", "number", (code) => code + 1], ["", "", groupName], ...counts], groups.keys());
  matrix.firstChild.className = "confusion";
  confusion.forEach((row, code) => {
    const total = row.reduce((a, b) => a + b, 0) || 1;
    row.forEach((n, taken) => {
      const tint = taken === code ? "47 111 208" : "216 67 78";
      matrix.firstChild.tBodies[0].rows[code].cells[taken + 2].style.background = `rgb(${tint} / ${0.55 * Math.sqrt(n / total)})`;
    });
  });
  byId("evaluation").append(element("h3", {}, "Confusion: true classes in rows, predicted ones in columns"), matrix);
}

function showNext() {
  if (!content.next.points.length) return section("next", "Rows to label next", "Every row has a label.");
  const show = (i) => () => {
    pin(i);
    byId("map").scrollIntoView();
  };
  const columns = [
    ["row", "number", (i) => element("button", { onclick: show(i), title: "Show on the map" }, points.number[i])],
    ["content", "text", (i) => element("p", { dir: "auto" }, points.text[i])],
    ["now in", "", (i) => groupName(points.group[i])],
    ["confidence", "number", (i) => percent(points.confidence[i])],
  ];
  section("next", "Rows to label next", content.next.summary, table(columns, content.next.points));
}

document.title = byId("title").textContent = content.title;
for (const [value, name] of content.facts) byId("facts").append(element("div", {}, element("dt", {}, value), element("dd", {}, name)));
showGroups();
showTrust();
showCurve();
if (content.evaluation) showEvaluation(content.evaluation);
showNext();
