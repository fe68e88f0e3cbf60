// One stimulus at its exact pixels, beside its original where there is room, and with a flip between the two.
const GAP_PX = 12; // between the two pictures, as in report.css
let isFlipped = false;
let viewedRow = null;
let examples = null; // the ids to step through, if the viewer was opened from a list and not from the sheet

const openRow = () => rows.get(view().get("open"));
const listing = (pairs) => pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value ?? "–"))]);

function openViewer(id, list = null) {
  const isOpen = view().has("open");
  if (!isOpen) examples = list;
  setView("open", id, !isOpen); // Back then closes it
}

function closeViewer() {
  if (history.state === "opened") history.back();
  else setView("open", "");
}

// A scale of 1 is one pixel of the image on one of the screen, however the page is zoomed.
function chooseLayout(width, height) {
  const roomAcross = byId("pictures").clientWidth;
  const roomDown = Math.max(200, innerHeight - byId("viewer").querySelector("header").offsetHeight - 70);
  const largest = (across) => devicePixelRatio * Math.min(across / width, roomDown / height);
  const half = (roomAcross - GAP_PX) / 2;
  const asked = Number(view().get("zoom"));
  if (asked) return { scale: asked, isPair: (asked * width) / devicePixelRatio <= half };
  // Two pictures, unless that would reduce them more than one alone must be.
  const isPair = largest(half) >= Math.min(1, largest(roomAcross));
  const fitting = largest(isPair ? half : roomAcross);
  return { scale: fitting >= 1 ? Math.min(4, Math.floor(fitting)) : fitting, isPair };
}

function layOutPictures() {
  const images = [byId("stimulus"), byId("original")];
  const [width, height] = ["naturalWidth", "naturalHeight"].map((side) => Math.max(1, ...images.map((image) => image[side])));
  const { scale, isPair } = chooseLayout(width, height);
  const exactness = scale >= 1 ? `at exactly ${scale}×` : `reduced to ${scale.toFixed(2)}×`;
  for (const [index, image] of images.entries()) {
    const figure = image.closest("figure");
    const isFirst = index === Number(isFlipped);
    image.style.width = `${(image.naturalWidth * scale) / devicePixelRatio}px`;
    image.style.imageRendering = scale >= 1 ? "pixelated" : "auto";
    figure.style.order = isFirst ? 0 : 1;
    figure.hidden = !isFirst && !isPair;
    const size = `${image.naturalWidth} × ${image.naturalHeight} px`;
    figure.querySelector("figcaption").replaceChildren(element("b", {}, index ? "Original" : "Stimulus"), `, ${size}, ${exactness}`);
  }
}

// The tile that was last viewed is where the reader goes on.
function returnToTile(row) {
  const thumb = document.querySelector(`${examples ? "#concern-list" : "#sheet"} .tile[data-id="${CSS.escape(row.id)}"] .thumb`);
  if (!thumb) return;
  thumb.focus({ preventScroll: true });
  thumb.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function drawViewer() {
  const row = openRow();
  const viewer = byId("viewer");
  const previous = viewedRow;
  viewedRow = row;
  if (row !== previous) isFlipped = false; // a step always shows the stimulus
  if (!row) {
    viewer.close();
    if (previous) returnToTile(previous);
    return;
  }

  if (!viewer.open) viewer.showModal();
  const order = steppingOrder();
  const place = order.includes(row) ? ` (${order.indexOf(row) + 1} of ${order.length})` : "";
  byId("title").textContent = `${row.source} · ${row.variant} · seed ${row.seed}`;
  byId("place").textContent = place + (isSourceDropped(row.source) ? " Its whole source is dropped." : "");
  byId("previous").disabled = !neighbor(-1);
  byId("next").disabled = !neighbor(1);
  [byId("stimulus").src, byId("original").src] = row.pictures;
  for (const choice of ["keep", "drop"]) {
    byId(choice).ariaPressed = markOf(row) === choice;
    byId(choice).disabled = isSourceDropped(row.source);
  }
  byId("zoom").value = view().get("zoom") ?? "";

  const first = [...SCORES, ...labelNames, "cutout_doubt"].filter((name) => row[name] != null);
  const rest = Object.entries(row).filter(([name, value]) => !first.includes(name) && value != null && !Array.isArray(value));
  byId("scores").replaceChildren(...listing(first.map((name) => [name, brief(row[name])])));
  byId("curve").replaceChildren(...(pointsOf(row).length > 1 ? [curves([row])] : []));
  byId("row").replaceChildren(...listing(rest));
  layOutPictures();
}

function steppingOrder() {
  return examples ? examples.map((id) => rows.get(id)) : shownLines.flat();
}

function neighbor(by) {
  const order = steppingOrder();
  const at = order.indexOf(openRow());
  return at < 0 ? undefined : order[at + by];
}

function step(by) {
  if (neighbor(by)) openViewer(neighbor(by).id);
}

function stepSource(by) {
  if (examples) return step(by);
  const row = openRow();
  const at = shownLines.findIndex((line) => line.includes(row));
  const line = shownLines[at + by];
  if (at < 0 || !line) return;
  const alike = line.filter((one) => one.variant === row.variant);
  openViewer((alike.find((one) => one.seed === row.seed) ?? alike[0] ?? line[0]).id);
}

function flip() {
  isFlipped = !isFlipped;
  layOutPictures();
}

const ACTIONS = {
  previous: () => step(-1),
  next: () => step(1),
  up: () => stepSource(-1),
  down: () => stepSource(1),
  flip,
  keep: () => toggleMark(openRow(), "keep"),
  drop: () => toggleMark(openRow(), "drop"),
  close: closeViewer,
};
const KEYS = { arrowleft: "previous", arrowright: "next", arrowup: "up", arrowdown: "down", " ": "flip", f: "flip", k: "keep", d: "drop", escape: "close" };
const ONCE = ["keep", "drop", "close"]; // neither a double click nor a held key repeats these

for (const button of document.querySelectorAll("#viewer button")) {
  button.onclick = ONCE.includes(button.id) ? onFirstClick(ACTIONS[button.id]) : ACTIONS[button.id];
}
addEventListener("keydown", (event) => {
  const name = KEYS[event.key?.toLowerCase()];
  if (!name || !openRow() || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!(event.repeat && ONCE.includes(name))) ACTIONS[name]();
});
byId("viewer").addEventListener("keyup", (event) => event.key === " " && event.preventDefault()); // or it presses a button
byId("viewer").oncancel = (event) => {
  event.preventDefault();
  closeViewer();
};
byId("zoom").oninput = ({ target }) => setView("zoom", target.value);
byId("pictures").onclick = onFirstClick(flip);
byId("stimulus").onload = byId("original").onload = layOutPictures;
addEventListener("resize", () => openRow() && layOutPictures());
// Going back from the viewer would otherwise scroll to where it was opened.
history.scrollRestoration = "manual";
