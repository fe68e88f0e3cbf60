// Two kinds of chart, as SVG: strips of dots, and loss curves.
const WIDTH = 380;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// It starts and ends on a round number, so it always has two at least.
function axis(values, isLog, from, to) {
  const warp = isLog ? Math.log10 : (value) => value;
  let [low, high] = [Math.min, Math.max].map((extreme) => values.reduce((a, b) => extreme(a, b)));
  const unit = 10 ** Math.floor(Math.log10((high - low || Math.abs(high) || 1) / 3));
  let step = [1, 2, 5, 10].map((factor) => factor * unit).find((one) => (high - low) / one <= 4) ?? 10 * unit;
  const byDecades = isLog && high > 10 * low;
  if (byDecades) [low, high, step] = [warp(low), warp(high), Math.ceil((warp(high) - warp(low)) / 4)];
  const first = Math.floor(low / step), last = Math.max(first + 1, Math.ceil(high / step));
  const marks = Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
  const place = (value) => from + ((to - from) * ((byDecades ? warp(value) : value) - marks[0])) / (marks.at(-1) - marks[0]);
  return { place, ticks: marks.map((mark) => +(byDecades ? 10 ** mark : mark).toPrecision(10)) };
}

const tickText = (value) => (Math.abs(value) >= 1e4 || Math.abs(value) < 1e-3 ? value.toExponential().replace("e+", "e").replace("0e0", "0") : value);
const across = (x, top, bottom) => x.ticks.flatMap((tick) => [
  shape("line", { class: "grid", x1: x.place(tick), x2: x.place(tick), y1: top, y2: bottom }),
  shape("text", { x: x.place(tick), y: bottom + 12, "text-anchor": "middle" }, tickText(tick)),
]);

function dotAt(dot, cx, top, column) {
  const cy = top + (10 * parseInt(dot.id.slice(-2), 16)) / 255; // ids are random, so this spreads the dots
  const opens = rows.has(dot.id);
  const title = shape("title", {}, `${dot.source}, seed ${dot.seed}: ${brief(dot[column])}`);
  const circle = shape("circle", { class: opens ? "dot opens" : "dot", cx, cy, r: 3.5 }, title);
  if (opens) circle.onclick = () => openViewer(dot.id);
  return circle;
}

// `groups` maps each variant to its dots. With `ownScales`, each strip has an axis of its own. `spans` are values that
// the axis must reach, so that it does not magnify what is too small to matter. `reference` gets a dashed line.
function strips(groups, { column, isLog, ownScales, spans = [], reference }) {
  const scale = (dots) => axis([...spans, ...dots.map((dot) => dot[column])], isLog, 24, WIDTH - 24);
  const shared = scale([...groups.values()].flat());
  const lines = [...groups].flatMap(([variant, dots], index) => {
    const x = ownScales ? scale(dots) : shared;
    const hasLabels = ownScales || index === groups.size - 1;
    const grid = across(x, 0, 20).filter((part) => hasLabels || part.tagName === "line");
    if (reference !== undefined) grid.push(shape("line", { class: "reference", x1: x.place(reference), x2: x.place(reference), y1: 0, y2: 20 }));
    const circles = dots.map((dot) => dotAt(dot, x.place(dot[column]), 5, column));
    const middle = element("small", {}, ` median ${brief(median(dots.map((dot) => dot[column])))}`);
    return [
      element("div", {}, element("b", {}, ...wrappable(variant)), middle),
      shape("svg", { viewBox: `0 0 ${WIDTH} ${hasLabels ? 38 : 20}` }, ...grid, ...circles),
    ];
  });
  return element("div", { className: "strips" }, ...lines);
}

// As [iteration, loss].
function pointsOf(row) {
  const points = (row.loss_curve ?? []).map((loss, at) => [row.loss_curve_iterations[at], loss]);
  return points.filter(([, loss]) => loss > 0);
}

// The curve of `worst` is drawn last, and in red.
function curves(stimuli, worst) {
  const [left, right, top, bottom] = [48, WIDTH - 16, 8, 230];
  const points = stimuli.flatMap(pointsOf);
  const x = axis(points.map(([step]) => step), false, left, right);
  const y = axis(points.map(([, loss]) => loss), true, bottom, top);
  const levels = y.ticks.flatMap((tick) => [
    shape("line", { class: "grid", x1: left, x2: right, y1: y.place(tick), y2: y.place(tick) }),
    shape("text", { x: left - 4, y: y.place(tick) + 4, "text-anchor": "end" }, tickText(tick)),
  ]);
  const opacity = Math.max(0.15, Math.min(0.8, 3 / Math.sqrt(stimuli.length)));
  const lines = stimuli.toSorted((a, b) => (a.id === worst) - (b.id === worst)).map((row) => {
    const path = pointsOf(row).map(([step, loss]) => [x.place(step).toFixed(1), y.place(loss).toFixed(1)]).join(" ");
    const title = shape("title", {}, `${row.source}, seed ${row.seed}`);
    return shape("polyline", { class: row.id === worst ? "curve worst" : "curve", opacity, points: path }, title);
  });
  const label = shape("text", { x: (left + right) / 2, y: bottom + 28, "text-anchor": "middle" }, "loss, by iteration");
  return shape("svg", { viewBox: `0 0 ${WIDTH} ${bottom + 32}` }, ...across(x, top, bottom), ...levels, label, ...lines);
}
