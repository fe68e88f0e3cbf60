// Two kinds of chart, as SVG: strips of dots, and loss curves.
const CHART_WIDTH = 380;
const STRIP_HEIGHT = 20;

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Returns 1, 2 or 5 times a power of ten, such that about four steps cover the range.
function roundStep(low, high) {
  let range = high - low;
  if (range === 0) range = high === 0 ? 1 : Math.abs(high);
  const unit = 10 ** Math.floor(Math.log10(range / 3));
  const factor = [1, 2, 5].find((factor) => (high - low) / (factor * unit) <= 4) ?? 10;
  return factor * unit;
}

// Returns the axis's `ticks`, and `position`, which maps a value to a coordinate between `from` and `to`. The axis
// starts and ends on a tick. With `isLog` it is logarithmic, unless the values lie within a factor of ten.
function axis(values, { from, to, isLog = false }) {
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  const hasDecades = isLog && most > 10 * least;
  const toScale = hasDecades ? Math.log10 : (value) => value;
  const fromScale = hasDecades ? (exponent) => 10 ** exponent : (value) => value;

  const low = toScale(least);
  const high = toScale(most);
  const step = hasDecades ? Math.ceil((high - low) / 4) : roundStep(low, high);
  const first = Math.floor(low / step);
  const last = Math.max(first + 1, Math.ceil(high / step));
  const ticks = [];
  for (let multiple = first; multiple <= last; multiple++) {
    ticks.push(Number(fromScale(multiple * step).toPrecision(10))); // this makes 0.3 of 0.30000000000000004
  }

  function position(value) {
    const share = (toScale(value) / step - first) / (last - first);
    return from + share * (to - from);
  }
  return { ticks, position };
}

function tickText(value) {
  const size = Math.abs(value);
  const needsExponent = size >= 1e4 || (size > 0 && size < 1e-3);
  return needsExponent ? value.toExponential().replace("e+", "e") : String(value);
}

function verticalLine(className, x, top, bottom) {
  return svgElement("line", { class: className, x1: x, x2: x, y1: top, y2: bottom });
}

function verticalGrid(xAxis, top, bottom) {
  return xAxis.ticks.map((tick) => verticalLine("grid", xAxis.position(tick), top, bottom));
}

function labelsBelow(xAxis, bottom) {
  return xAxis.ticks.map((tick) => {
    return svgElement("text", { x: xAxis.position(tick), y: bottom + 12, "text-anchor": "middle" }, tickText(tick));
  });
}

function circleOf(dot, column, xAxis) {
  const jitter = parseInt(dot.id.slice(-2), 16) / 255; // ids are hashes, so this spreads the dots over the strip
  const hasPicture = rowsById.has(dot.id);
  const attributes = { class: hasPicture ? "dot opens" : "dot", cx: xAxis.position(dot[column]), cy: 5 + 10 * jitter, r: 3.5 };
  const tooltip = svgElement("title", {}, `${dot.source}, seed ${dot.seed}: ${brief(dot[column])}`);
  const circle = svgElement("circle", attributes, tooltip);
  if (hasPicture) circle.onclick = () => openViewer(dot.id);
  return circle;
}

// Draws one strip for each variant. plots.js describes the options.
function stripChart(dotsByVariant, { column, isLog, ownScales, mustReach = [], reference }) {
  const valuesOf = (dots) => dots.map((dot) => dot[column]);
  const axisFor = (dots) => axis([...mustReach, ...valuesOf(dots)], { from: 24, to: CHART_WIDTH - 24, isLog });
  const sharedAxis = axisFor([...dotsByVariant.values()].flat());
  const lastVariant = [...dotsByVariant.keys()].at(-1);

  const chart = element("div", { className: "strips" });
  for (const [variant, dots] of dotsByVariant) {
    const xAxis = ownScales ? axisFor(dots) : sharedAxis;
    const hasLabels = ownScales || variant === lastVariant;
    const height = hasLabels ? STRIP_HEIGHT + 18 : STRIP_HEIGHT;
    const strip = svgElement("svg", { viewBox: `0 0 ${CHART_WIDTH} ${height}` }, ...verticalGrid(xAxis, 0, STRIP_HEIGHT));
    if (hasLabels) strip.append(...labelsBelow(xAxis, STRIP_HEIGHT));
    if (reference !== undefined) strip.append(verticalLine("reference", xAxis.position(reference), 0, STRIP_HEIGHT));
    strip.append(...dots.map((dot) => circleOf(dot, column, xAxis)));

    const name = element("b", {}, ...wrappable(variant));
    const summary = element("small", {}, ` median ${brief(median(valuesOf(dots)))}`);
    chart.append(element("div", {}, name, summary), strip);
  }
  return chart;
}

// Returns the points of a stimulus's loss curve that a logarithmic axis can show.
function lossPoints(row) {
  const losses = row.loss_curve ?? [];
  const points = losses.map((loss, index) => ({ iteration: row.loss_curve_iterations[index], loss }));
  return points.filter((point) => point.loss > 0);
}

const hasCurve = (row) => lossPoints(row).length > 1;

// The curve of the stimulus `worstId` is drawn in red, on top of the others.
function curveChart(stimuli, worstId = null) {
  const left = 48;
  const right = CHART_WIDTH - 16;
  const top = 8;
  const bottom = 230;
  const points = stimuli.flatMap(lossPoints);
  const xAxis = axis(points.map((point) => point.iteration), { from: left, to: right });
  const yAxis = axis(points.map((point) => point.loss), { from: bottom, to: top, isLog: true });

  const chart = svgElement("svg", { viewBox: `0 0 ${CHART_WIDTH} ${bottom + 32}` });
  chart.append(...verticalGrid(xAxis, top, bottom), ...labelsBelow(xAxis, bottom));
  for (const tick of yAxis.ticks) {
    const y = yAxis.position(tick);
    chart.append(svgElement("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }));
    chart.append(svgElement("text", { x: left - 4, y: y + 4, "text-anchor": "end" }, tickText(tick)));
  }
  chart.append(svgElement("text", { x: (left + right) / 2, y: bottom + 28, "text-anchor": "middle" }, "loss, by iteration"));

  const opacity = Math.max(0.15, Math.min(0.8, 3 / Math.sqrt(stimuli.length)));
  const coordinates = ({ iteration, loss }) => `${xAxis.position(iteration).toFixed(1)},${yAxis.position(loss).toFixed(1)}`;
  function lineOf(row, className) {
    const tooltip = svgElement("title", {}, `${row.source}, seed ${row.seed}`);
    return svgElement("polyline", { class: className, opacity, points: lossPoints(row).map(coordinates).join(" ") }, tooltip);
  }
  chart.append(...stimuli.filter((row) => row.id !== worstId).map((row) => lineOf(row, "curve")));
  chart.append(...stimuli.filter((row) => row.id === worstId).map((row) => lineOf(row, "curve worst")));
  return chart;
}
