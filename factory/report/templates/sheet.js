// The sheet: a row for each source, a column for each variant, and every seed.
const SEEDS_ACROSS = 5;
const tiles = [...data.sheet.map((id) => rows.get(id)), ...data.failures];
const CHOOSERS = ["variant", "source", ...labelNames];
let shownLines = [], drawnView = null; // for each source, its stimuli as the sheet shows them

function tile(row, caption, picture = row.pictures[0]) {
  const image = element("img", { loading: "lazy", src: picture, alt: `${row.source}, ${row.variant}, seed ${row.seed}` });
  const mark = (choice, sign) =>
    element("button", { className: choice, title: choice, onclick: () => toggleMark(row, choice) }, sign);
  const made = element("div", { className: "tile" },
    element("button", { className: "thumb", onclick: () => openViewer(row.id) }, image),
    element("footer", {}, element("span", { title: caption }, caption), mark("keep", "✓"), mark("drop", "✕")));
  made.dataset.id = row.id;
  return made;
}

function addControls() {
  const chooser = (name, label, options) =>
    element("label", {}, `${label} `, element("select", { name }, ...options.map((option) => new Option(...option))));
  const bound = (name) => element("label", {}, `${name} `, element("input", { name, type: "number", step: "any" }));
  const scores = SCORES.map((name) => [name, name]);
  byId("controls").append(
    ...CHOOSERS.map((name) => {
      const values = distinct(tiles.map((row) => row[name]).filter((value) => value != null));
      return chooser(name, name.replace("label_", ""), [["all", ""], ...values.map((value) => [value, value])]);
    }),
    chooser("mark", "marked", [["any", ""], ["keep", "keep"], ["drop", "drop"], ["not yet", "none"]]),
    chooser("filter", "only", scores), bound("from"), bound("to"),
    chooser("score", "show", scores),
    chooser("order", "sorted", [["by name", ""], ["lowest first", "1"], ["highest first", "-1"]]),
  );
  byId("controls").oninput = ({ target }) => setView(target.name, target.value);
  byId("controls").onsubmit = (event) => event.preventDefault();
}

function passing(asked) {
  const [from, to] = ["from", "to"].map((name) => parseFloat(asked.get(name))), score = asked.get("filter") ?? SCORES[0];
  return tiles.filter((row) => {
    const value = row[score] ?? NaN;
    const isChosen = CHOOSERS.every((name) => !asked.has(name) || row[name] === asked.get(name));
    const isMarked = !asked.has("mark") || (!row.error && (markOf(row) || "none") === asked.get("mark"));
    return isChosen && isMarked && (isNaN(from) || value >= from) && (isNaN(to) || value <= to);
  });
}

function line(source, some, variants, across, score) {
  const originals = new Set(some.flatMap((row) => row.pictures?.[1] ?? [])), cells = groupedBy(some, "variant");
  const failed = (row) => element("div", { className: "tile failed", title: row.error }, `Seed ${row.seed} failed: ${row.error}`);
  const cell = (variant) => element("div", { className: "seeds", style: `grid-template-columns: repeat(${across}, max-content)` },
    ...(cells.get(variant) ?? []).map((row) => (row.error ? failed(row) : tile(row, `${row.seed} · ${brief(row[score])}`))));
  return element("tr", {},
    element("th", { scope: "row" },
      element("div", { className: "originals" }, ...[...originals].map((src) => element("img", { loading: "lazy", src, alt: "original" }))),
      source,
      ...labelNames.filter((name) => some[0][name] != null).map((name) => element("small", {}, `${name.slice(6)}: ${some[0][name]}`))),
    ...variants.map((variant) => element("td", {}, cell(variant))));
}

function drawSheet() {
  const asked = view();
  for (const control of byId("controls").elements) {
    const value = asked.get(control.name) ?? control.options?.[0]?.value ?? "";
    if (control !== document.activeElement || control.options) control.value = value;
  }
  const isViewing = asked.has("open");
  for (const name of ["open", "zoom"]) asked.delete(name);
  // While the viewer is open, marking must not take stimuli from under it.
  const key = `${asked} ${asked.has("mark") ? JSON.stringify(marks) : ""}`;
  if (key === drawnView || (isViewing && drawnView?.startsWith(`${asked} `))) return;
  drawnView = key;

  const shown = passing(asked), score = asked.get("score") ?? SCORES[0], order = +asked.get("order");
  const rank = (row) => (order && row[score] == null ? Number.MAX_VALUE : order * (row[score] ?? 0));
  shown.sort((a, b) => rank(a) - rank(b) || inOrder(a.source, b.source) || a.seed - b.seed);
  const variants = distinct(shown.map((row) => row.variant)), lines = [...groupedBy(shown, "source")];
  const most = Math.max(1, ...lines.flatMap(([, some]) => [...groupedBy(some, "variant").values()].map((cell) => cell.length)));
  const tileWidth = 4 + parseInt(getComputedStyle(document.body).getPropertyValue("--tile"));
  const fitting = Math.floor((innerWidth - 80) / tileWidth) - 1;
  const across = Math.max(1, Math.min(most, fitting, Math.max(SEEDS_ACROSS, Math.floor(fitting / variants.length))));
  byId("sheet").replaceChildren(
    element("thead", {}, element("tr", {}, ...["original", ...variants].map((name) => element("th", { scope: "col" }, ...wrappable(name))))),
    element("tbody", {}, ...lines.map(([source, some]) => line(source, some, variants, across, score))),
  );
  shownLines = lines
    .map(([, some]) => some.filter((row) => !row.error).sort((a, b) => inOrder(a.variant, b.variant)))
    .filter((some) => some.length);
  byId("shown").textContent = `${shownLines.flat().length} of ${data.sheet.length} shown, each with its seed and score.`;
}

function describeSheet({ stimuli, sources, variants, failures, shown, shown_sources, last_source }) {
  byId("counts").textContent = `${counted(stimuli, "stimulus", "stimuli")} of ${counted(sources, "source")} and ` +
    `${counted(variants, "variant")}${data.where ? `, where ${data.where}` : ""}.${failures ? ` ${failures} failed.` : ""}`;
  if (shown === stimuli) return;
  const next = `source > '${last_source.replaceAll("'", "''")}'`;
  byId("left-out").textContent = `The sheet leaves out ${counted(stimuli - shown, "stimulus", "stimuli")}. ` +
    (tiles.length < data.most_tiles || shown_sources > 1
      ? `It has the first ${counted(shown_sources, "source")}; for the next, report with --where "${next}".`
      : "It has the lowest seeds of the first source; --where chooses others.");
}

addControls();
describeSheet(data.counts);
