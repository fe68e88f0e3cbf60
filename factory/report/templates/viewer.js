// The viewer: one stimulus at its exact pixels, beside its original where both fit, and with a flip between the two.
const GAP_PX = 12; // between the two pictures, as in report.css
const MAX_FITTED_SCALE = 4;
let isFlipped = false; // whether the original is shown first
let viewedRow = null; // the stimulus that was drawn last
let exampleIds = null; // if the viewer was opened from a concern's examples, it steps through those, and not the sheet

const openRow = () => rowsById.get(currentView().get("open"));

function openViewer(id, stepIds = null) {
  const wasClosed = !currentView().has("open");
  if (wasClosed) exampleIds = stepIds;
  setView("open", id, { addToHistory: wasClosed }); // the browser's Back button then closes it
}

function closeViewer() {
  if (history.state === ADDED_TO_HISTORY) history.back();
  else setView("open", "");
}

// Returns the `scale`, and whether the two pictures are shown side by side. A scale of 1 is one pixel of the image on
// one of the screen, however the page is zoomed.
function chooseLayout(imageWidth, imageHeight) {
  const fullWidth = byId("pictures").clientWidth;
  const halfWidth = (fullWidth - GAP_PX) / 2;
  const chosenScale = Number(currentView().get("zoom"));
  if (chosenScale) return { scale: chosenScale, isPair: (chosenScale * imageWidth) / devicePixelRatio <= halfWidth };

  const height = Math.max(200, innerHeight - byId("viewer").querySelector("header").offsetHeight - 70);
  const largestScaleIn = (width) => devicePixelRatio * Math.min(width / imageWidth, height / imageHeight);
  // Both pictures are shown, unless that would reduce them more than one alone must be.
  const isPair = largestScaleIn(halfWidth) >= Math.min(1, largestScaleIn(fullWidth));
  const largest = largestScaleIn(isPair ? halfWidth : fullWidth);
  if (largest < 1) return { scale: largest, isPair };
  return { scale: Math.min(MAX_FITTED_SCALE, Math.floor(largest)), isPair };
}

function layOutPictures() {
  const stimulus = byId("stimulus");
  const original = byId("original");
  const width = Math.max(1, stimulus.naturalWidth, original.naturalWidth);
  const height = Math.max(1, stimulus.naturalHeight, original.naturalHeight);
  const { scale, isPair } = chooseLayout(width, height);
  const exactness = scale >= 1 ? `at exactly ${scale}×` : `reduced to ${scale.toFixed(2)}×`;
  const first = isFlipped ? original : stimulus;

  for (const image of [stimulus, original]) {
    image.style.width = `${(image.naturalWidth * scale) / devicePixelRatio}px`;
    image.style.imageRendering = scale >= 1 ? "pixelated" : "auto";
    const figure = image.closest("figure");
    figure.style.order = image === first ? 0 : 1;
    figure.hidden = image !== first && !isPair;
    const name = element("b", {}, image === original ? "Original" : "Stimulus");
    const size = `${image.naturalWidth} × ${image.naturalHeight} px`;
    figure.querySelector("figcaption").replaceChildren(name, `, ${size}, ${exactness}`);
  }
}

// Scrolls to the tile of the stimulus that was viewed last, as the reader goes on from there.
function returnToTile(row) {
  const section = byId(exampleIds ? "concern-list" : "sheet");
  const thumb = section.querySelector(`.tile[data-id="${CSS.escape(row.id)}"] .thumb`);
  if (!thumb) return;
  thumb.focus({ preventScroll: true });
  thumb.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function drawHeader(row) {
  const order = steppingOrder();
  let position = order.includes(row) ? ` (${order.indexOf(row) + 1} of ${order.length})` : "";
  if (isSourceDropped(row.source)) position += " Its whole source is dropped.";
  byId("title").textContent = `${row.source} · ${row.variant} · seed ${row.seed}`;
  byId("position").textContent = position;
  byId("previous").disabled = !neighbor(-1);
  byId("next").disabled = !neighbor(1);
  for (const choice of ["keep", "drop"]) {
    byId(choice).ariaPressed = markOf(row) === choice;
    byId(choice).disabled = isSourceDropped(row.source);
  }
  byId("zoom").value = currentView().get("zoom") ?? "";
}

// The scores and labels are always in view. The row's other columns are folded away.
function drawDetails(row) {
  const entry = (column, value) => [element("dt", {}, column), element("dd", {}, String(value))];
  const mainColumns = [...scoreColumns, ...labelColumns, "cutout_doubt"].filter((column) => row[column] != null);
  const otherColumns = Object.keys(row).filter((column) => {
    return !mainColumns.includes(column) && row[column] != null && !Array.isArray(row[column]);
  });
  byId("scores").replaceChildren(...mainColumns.flatMap((column) => entry(column, brief(row[column]))));
  byId("row").replaceChildren(...otherColumns.flatMap((column) => entry(column, row[column])));
  byId("curve").replaceChildren();
  if (hasCurve(row)) byId("curve").append(curveChart([row]));
}

function drawViewer() {
  const viewer = byId("viewer");
  const row = openRow();
  const previousRow = viewedRow;
  viewedRow = row;
  if (row !== previousRow) isFlipped = false; // a step always shows the stimulus
  if (!row) {
    viewer.close();
    if (previousRow) returnToTile(previousRow);
    return;
  }

  if (!viewer.open) viewer.showModal();
  drawHeader(row);
  drawDetails(row);
  byId("stimulus").src = stimulusOf(row);
  byId("original").src = originalOf(row);
  layOutPictures();
}

function steppingOrder() {
  if (exampleIds) return exampleIds.map((id) => rowsById.get(id));
  return shownBySource.flat();
}

// `direction` is 1 for the next stimulus, and -1 for the previous one.
function neighbor(direction) {
  const order = steppingOrder();
  const index = order.indexOf(openRow());
  if (index < 0) return undefined;
  return order[index + direction];
}

function stepToNeighbor(direction) {
  const row = neighbor(direction);
  if (row) openViewer(row.id);
}

// Goes to the source below or above, and there to the same variant and seed, as far as the sheet shows them.
function stepToSource(direction) {
  if (exampleIds) {
    stepToNeighbor(direction);
    return;
  }
  const current = openRow();
  const index = shownBySource.findIndex((stimuli) => stimuli.includes(current));
  const stimuli = shownBySource[index + direction];
  if (index < 0 || !stimuli) return;
  const ofSameVariant = stimuli.filter((row) => row.variant === current.variant);
  const nearest = ofSameVariant.find((row) => row.seed === current.seed) ?? ofSameVariant[0] ?? stimuli[0];
  openViewer(nearest.id);
}

function flip() {
  isFlipped = !isFlipped;
  layOutPictures();
}

// Each of the viewer's buttons has the id of its action.
const ACTIONS = {
  previous: () => stepToNeighbor(-1),
  next: () => stepToNeighbor(1),
  up: () => stepToSource(-1),
  down: () => stepToSource(1),
  flip,
  keep: () => toggleMark(openRow(), "keep"),
  drop: () => toggleMark(openRow(), "drop"),
  close: closeViewer,
};
const ACTION_OF_KEY = {
  arrowleft: "previous",
  arrowright: "next",
  arrowup: "up",
  arrowdown: "down",
  " ": "flip",
  f: "flip",
  k: "keep",
  d: "drop",
  escape: "close",
};
const NEVER_REPEATED = ["keep", "drop", "close"]; // neither by a double click nor by a key that is held down

for (const button of document.querySelectorAll("#viewer button")) {
  const action = ACTIONS[button.id];
  button.onclick = NEVER_REPEATED.includes(button.id) ? onFirstClick(action) : action;
}
addEventListener("keydown", (event) => {
  const name = ACTION_OF_KEY[event.key?.toLowerCase()];
  if (!name || !openRow() || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (event.repeat && NEVER_REPEATED.includes(name)) return;
  ACTIONS[name]();
});
byId("viewer").addEventListener("keyup", (event) => {
  if (event.key === " ") event.preventDefault(); // or the space bar would also press the focused button
});
byId("viewer").oncancel = (event) => {
  event.preventDefault();
  closeViewer();
};
byId("zoom").oninput = ({ target }) => setView("zoom", target.value);
byId("pictures").onclick = onFirstClick(flip);
byId("stimulus").onload = layOutPictures;
byId("original").onload = layOutPictures;
addEventListener("resize", () => {
  if (openRow()) layOutPictures();
});
// Going back from the viewer would otherwise scroll to where it was opened.
history.scrollRestoration = "manual";
