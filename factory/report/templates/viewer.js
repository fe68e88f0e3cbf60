// One stimulus at its exact pixels, with a flip to its original.
let isFlipped = false;
const openRow = () => rows.get(view().get("open"));
const openViewer = (id) => setView("open", id, !view().has("open")); // Back then closes it
const closeViewer = () => (history.state === "opened" ? history.back() : setView("open", ""));
const listing = (pairs) => pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value ?? "–"))]);

// A scale of 1 is one pixel of the image on one of the screen, however the page is zoomed.
function scalePictures() {
  const images = [byId("stimulus"), byId("original")];
  const [width, height] = ["naturalWidth", "naturalHeight"].map((side) => Math.max(1, ...images.map((image) => image[side])));
  const room = devicePixelRatio * Math.min(byId("frame").clientWidth / width, Math.max(200, innerHeight - 100) / height);
  const scale = +view().get("zoom") || (room >= 1 ? Math.min(4, Math.floor(room)) : room);
  for (const image of images) {
    image.style.width = `${(image.naturalWidth * scale) / devicePixelRatio}px`;
    image.style.imageRendering = scale >= 1 ? "pixelated" : "auto";
  }
  const shown = images[+isFlipped], exact = scale >= 1 ? `at exactly ${scale}×` : `reduced to ${scale.toFixed(2)}×`;
  byId("caption").textContent = `${isFlipped ? "Original" : "Stimulus"}, ${shown.naturalWidth} × ${shown.naturalHeight} px, ${exact}`;
}

function drawViewer() {
  const row = openRow(), viewer = byId("viewer");
  if (!row) {
    isFlipped = false;
    return viewer.close();
  }
  if (!viewer.open) viewer.showModal();
  byId("title").textContent = `${row.source} · ${row.variant} · seed ${row.seed}`;
  ["stimulus", "original"].forEach((name, at) => Object.assign(byId(name), { src: row.pictures[at], hidden: at !== +isFlipped }));
  for (const choice of ["keep", "drop"]) byId(choice).setAttribute("aria-pressed", markOf(row) === choice);
  byId("zoom").value = view().get("zoom") ?? "";
  const first = [...SCORES, ...labelNames, "cutout_doubt"].filter((name) => row[name] != null);
  byId("scores").replaceChildren(...listing(first.map((name) => [name, brief(row[name])])));
  byId("curve").replaceChildren(...(pointsOf(row).length > 1 ? [curves([row])] : []));
  const rest = Object.entries(row).filter(([name, value]) => !first.includes(name) && value != null && !Array.isArray(value));
  byId("row").replaceChildren(...listing(rest));
  scalePictures();
}

function step(by) {
  const order = shownLines.flat(), at = order.indexOf(openRow());
  if (order[at + by]) openViewer(order[at + by].id);
}

function stepSource(by) {
  const row = openRow(), some = shownLines[shownLines.findIndex((one) => one.includes(row)) + by];
  const alike = some?.filter((one) => one.variant === row.variant) ?? [];
  if (some) openViewer((alike.find((one) => one.seed === row.seed) ?? alike[0] ?? some[0]).id);
}

function flip() {
  isFlipped = !isFlipped;
  drawViewer();
}

const ACTIONS = {
  previous: () => step(-1), next: () => step(1), up: () => stepSource(-1), down: () => stepSource(1), flip, close: closeViewer,
  keep: () => toggleMark(openRow(), "keep"), drop: () => toggleMark(openRow(), "drop"),
};
const KEYS = { arrowleft: "previous", arrowright: "next", arrowup: "up", arrowdown: "down", " ": "flip", f: "flip", k: "keep", d: "drop", escape: "close" };
for (const button of document.querySelectorAll("#viewer button")) button.onclick = ACTIONS[button.id];
addEventListener("keydown", (event) => {
  const action = ACTIONS[KEYS[event.key?.toLowerCase()]];
  if (!action || !openRow() || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
byId("viewer").addEventListener("keyup", (event) => event.key === " " && event.preventDefault()); // or it presses a button
byId("viewer").oncancel = (event) => closeViewer(event.preventDefault());
byId("zoom").oninput = ({ target }) => setView("zoom", target.value);
byId("frame").onclick = flip;
byId("stimulus").onload = byId("original").onload = scalePictures;
addEventListener("resize", () => openRow() && scalePictures());
