// What all parts share. report.html joins the scripts into one, so they have one scope.
// Users' text only ever goes into text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent); // as contents.py and page.py have gathered it
const rowsById = new Map(data.rows.map((row) => [row.id, row]));
const labelColumns = Object.keys(data.rows[0] ?? data.failures[0] ?? {}).filter((name) => name.startsWith("label_"));

// The columns by which the sheet can be narrowed and sorted. The first is the default.
const scoreColumns = [
  "loss_after_matching", "loss_before_matching", "response_correlation", "likeness", "recognized_fraction", "ms_ssim",
  "xcorr_32", "xcorr_64", "xcorr_128", "mean_luminance", "rms_contrast", "clipped_fraction", "classifier_rank",
  "total_seconds",
].filter((name) => data.rows.some((row) => row[name] != null));

const compareNames = new Intl.Collator("en", { numeric: true }).compare; // this puts p2 before p10
const sortedDistinct = (names) => [...new Set(names)].sort(compareNames);
const groupedBy = (rows, column) => Map.groupBy(rows, (row) => row[column]);
const withCommas = (count) => count.toLocaleString("en");

function counted(count, singular, plural = `${singular}s`) {
  return `${withCommas(count)} ${count === 1 ? singular : plural}`;
}

const countedStimuli = (count) => counted(count, "stimulus", "stimuli");

// Gives a number with about three digits, and a dash for a missing value.
function brief(value) {
  if (typeof value !== "number") return value ?? "–";
  const size = Math.abs(value);
  const needsExponent = size >= 1e4 || (size > 0 && size < 1e-3);
  if (needsExponent) return value.toExponential(2).replace(/\.?0*e\+?/, "e");
  if (Number.isInteger(value)) return String(value);
  return String(Number(value.toPrecision(3)));
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Returns nodes in which a long name can wrap between its words, but not within a word or a number.
function wrappable(name) {
  return name.split(/(?<=[_/:+])|(?=\.[a-z])/i).flatMap((part) => [part, element("wbr", {})]);
}

// Returns a click handler that ignores the second click of a double click, which would undo the first.
function onFirstClick(action) {
  return (event) => {
    if (event.detail < 2) action();
  };
}

// The address holds the whole view (filters, order and the open stimulus), so a link, a reload and Back all show it.
function currentView() {
  return new URLSearchParams(location.hash.slice(1));
}

const ADDED_TO_HISTORY = "opened"; // the state of an entry in the browser's history that this page has added

// An empty value removes the parameter. With `addToHistory`, the browser's Back button undoes the change.
function setView(name, value, { addToHistory = false } = {}) {
  const view = currentView();
  if (value === "") view.delete(name);
  else view.set(name, value);
  if (addToHistory) history.pushState(ADDED_TO_HISTORY, "", `#${view}`);
  else history.replaceState(history.state, "", `#${view}`);
  draw();
}

function draw() {
  drawSheet();
  drawViewer();
  drawMarks();
}
addEventListener("hashchange", draw);
