// What all parts share. Users' text only ever goes into text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = new Map(data.rows.map((row) => [row.id, row]));
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const distinct = (values) => [...new Set(values)].sort(inOrder);
const counted = (count, one, many = one + "s") => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const labelNames = Object.keys(data.rows[0] ?? data.failures[0] ?? {}).filter((name) => name.startsWith("label_"));
const SCORES = [
  "loss_after_matching", "loss_before_matching", "response_correlation", "likeness", "recognized_fraction", "ms_ssim",
  "xcorr_32", "xcorr_64", "xcorr_128", "mean_luminance", "rms_contrast", "clipped_fraction", "classifier_rank", "total_seconds",
].filter((name) => data.rows.some((row) => row[name] != null));

function brief(value) {
  if (typeof value !== "number") return value ?? "–";
  const size = Math.abs(value);
  if (size >= 1e4 || (size && size < 1e-3)) return value.toExponential(2).replace(/\.?0*e\+?/, "e");
  return String(Number.isInteger(value) ? value : +value.toPrecision(3));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A long name then wraps between its words, and not within a word or a number.
function wrappable(name) {
  return name.split(/(?<=[_/:+])|(?=\.[a-z])/i).flatMap((part) => [part, element("wbr", {})]);
}

// The second click of a double click would undo the first.
function onFirstClick(action) {
  return (event) => {
    if (event.detail < 2) action();
  };
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function groupedBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(item[key]) ?? groups.set(item[key], []).get(item[key])).push(item);
  return groups;
}

// The address holds the whole view, so a link, a reload and Back all show the same.
const view = () => new URLSearchParams(location.hash.slice(1));

function setView(name, value, isStep = false) {
  const changed = view();
  value === "" ? changed.delete(name) : changed.set(name, value);
  history[isStep ? "pushState" : "replaceState"](isStep ? "opened" : history.state, "", `#${changed}`);
  draw();
}

function draw() {
  drawSheet();
  drawViewer();
  drawMarks();
}
addEventListener("hashchange", draw);
