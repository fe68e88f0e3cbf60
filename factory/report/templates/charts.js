// Two kinds of chart, as SVG: strips of dots, and loss curves.
const WIDTH = 340;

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

// `groups` maps each variant to its dots. With `ownScales`, each strip has an axis of its own. `spans` are values that
// the axis must reach, so that it does not magnify what is too small to matter.
function strips(groups, { column, isLog, ownScales, spans = [] }) {
  const scale = (dots) => axis([...spans, ...dots.map((dot) => dot[column])], isLog, 22, WIDTH - 22);
  const pitch = ownScales ? 48 : 32, height = pitch * groups.size, shared = scale([...groups.values()].flat());
  const parts = [...groups].flatMap(([variant, dots], index) => {
    const top = pitch * index, x = ownScales ? scale(dots) : shared;
    const circles = dots.map((dot) => {
      const cy = top + 18 + (10 * parseInt(dot.id.slice(-2), 16)) / 255, opens = rows.has(dot.id);
      const circle = shape("circle", { class: opens ? "dot opens" : "dot", cx: x.place(dot[column]), cy, r: 3 },
        shape("title", {}, `${dot.source}, seed ${dot.seed}: ${brief(dot[column])}`));
      if (opens) circle.onclick = () => openViewer(dot.id);
      return circle;
    });
    const name = variant.length > 52 ? `${variant.slice(0, 22)}…${variant.slice(-29)}` : variant;
    return [...(ownScales ? across(x, top + 14, top + 31) : []), shape("text", { x: 0, y: top + 11, "font-weight": 600 }, name), ...circles];
  });
  return shape("svg", { viewBox: `0 0 ${WIDTH} ${height + 16}` }, ...(ownScales ? [] : across(shared, 0, height)), ...parts);
}

const pointsOf = (row) => (row.loss_curve ?? []).map((loss, at) => [row.loss_curve_iterations[at], loss]).filter(([, loss]) => loss > 0);

function curves(some, worst) {
  const points = some.flatMap(pointsOf), [left, bottom] = [50, 140];
  const x = axis(points.map(([step]) => step), false, left, WIDTH - 16), y = axis(points.map(([, loss]) => loss), true, bottom, 8);
  return shape("svg", { viewBox: `0 0 ${WIDTH} ${bottom + 28}` },
    ...across(x, 8, bottom),
    ...y.ticks.flatMap((tick) => [
      shape("line", { class: "grid", x1: left, x2: WIDTH - 16, y1: y.place(tick), y2: y.place(tick) }),
      shape("text", { x: left - 4, y: y.place(tick) + 4, "text-anchor": "end" }, tickText(tick)),
    ]),
    shape("text", { x: WIDTH / 2, y: bottom + 25, "text-anchor": "middle" }, "loss, by iteration"),
    ...some.map((row) => shape("polyline", {
      class: row.id === worst ? "curve worst" : "curve",
      points: pointsOf(row).map(([step, loss]) => [x.place(step), y.place(loss)]).join(" "),
    }, shape("title", {}, row.source))));
}
