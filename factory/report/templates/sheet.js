// The sheet: a row for each source, a column for each variant, and a tile for each seed.
const SEEDS_ACROSS = 5; // so many tiles lie side by side in a cell, even if the sheet must then scroll
const sheetRows = [...data.sheet.map((id) => rowsById.get(id)), ...data.failures]; // a failure has an `error`
const filterColumns = ["variant", "source", ...labelColumns];
let shownBySource = []; // for each source, its stimuli in the order in which the sheet shows them
let drawnView = null; // the view for which the sheet was last filled

const stimulusOf = (row) => row.pictures[0];
const originalOf = (row) => row.pictures[1];
const withoutPrefix = (column) => column.replace("label_", "");

// `stepIds` are the stimuli through which the viewer is to step. If it is null, they are those of the sheet.
function thumbnail(row, picture, stepIds) {
  const alt = `${row.source}, ${row.variant}, seed ${row.seed}`;
  const image = element("img", { loading: "lazy", src: picture, alt });
  return element("button", { className: "thumb", onclick: () => openViewer(row.id, stepIds) }, image);
}

function tileOf(row, ...children) {
  const tile = element("div", { className: "tile" }, ...children);
  tile.dataset.id = row.id;
  return tile;
}

function stimulusTile(row, caption, stepIds = null) {
  function markButton(choice, sign) {
    const onclick = onFirstClick(() => toggleMark(row, choice));
    return element("button", { className: choice, title: choice, ariaLabel: choice, onclick }, sign);
  }
  const footer = element("footer", {}, element("span", {}, caption), markButton("keep", "✓"), markButton("drop", "✕"));
  return tileOf(row, thumbnail(row, stimulusOf(row), stepIds), footer);
}

function failureTile(row) {
  return element("div", { className: "tile failed", title: row.error }, `Seed ${row.seed} failed: ${row.error}`);
}

// `drawMarks` gives this button its text.
function sourceButton(source) {
  const button = element("button", { className: "drop-source", onclick: onFirstClick(() => toggleSource(source)) });
  button.dataset.source = source;
  return button;
}

// Each control's name is that of its parameter in the view. `options` are pairs of a text and a value.
function menu(name, label, options) {
  const select = element("select", { name }, ...options.map(([text, value]) => new Option(text, value)));
  return element("label", {}, `${label} `, select);
}

function numberBox(name) {
  return element("label", {}, `${name} `, element("input", { name, type: "number", step: "any" }));
}

function filterMenu(column) {
  const values = sortedDistinct(sheetRows.map((row) => row[column]).filter((value) => value != null));
  return menu(column, withoutPrefix(column), [["all", ""], ...values.map((value) => [value, value])]);
}

function addControls() {
  const group = (title, ...controls) => {
    return element("div", { role: "group", ariaLabel: title }, element("b", {}, title), ...controls);
  };
  const scores = scoreColumns.map((name) => [name, name]);
  const markOptions = [["any", ""], ["keep", "keep"], ["drop", "drop"], ["not yet", "none"]];
  const orders = [["by name and seed", ""], ["by that score, lowest first", "1"], ["by that score, highest first", "-1"]];
  const scoreRange = element("span", {}, menu("filter", "with", scores), numberBox("from"), numberBox("to"));
  byId("controls").append(
    group("Only", ...filterColumns.map(filterMenu), menu("mark", "marked", markOptions), scoreRange),
    group("Score", menu("score", "under each picture", scores), menu("order", "sort", orders)),
  );

  byId("options").open = innerWidth > 600; // on a phone, the controls would fill the first screen
  byId("controls").oninput = ({ target }) => setView(target.name, target.value);
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("refilter").onclick = () => {
    drawnView = null;
    draw();
  };
}

function passesMarkFilter(row, view) {
  if (!view.has("mark")) return true;
  if (row.error) return false;
  return (markOf(row) ?? "none") === view.get("mark");
}

// A row that lacks the score is within no bound.
function passesScoreFilter(row, view) {
  const score = row[view.get("filter") ?? scoreColumns[0]] ?? NaN;
  const from = parseFloat(view.get("from"));
  const to = parseFloat(view.get("to"));
  return (Number.isNaN(from) || score >= from) && (Number.isNaN(to) || score <= to);
}

function passesFilters(row, view) {
  // The open stimulus always stays, so that the viewer can step on from it after a reload.
  if (row.id === view.get("open")) return true;
  const hasChosenValues = filterColumns.every((column) => !view.has(column) || row[column] === view.get(column));
  return hasChosenValues && passesScoreFilter(row, view) && passesMarkFilter(row, view);
}

// `direction` is 1 for the lowest score first, -1 for the highest, and 0 to go by source and seed alone.
function sortedRows(rows, scoreColumn, direction) {
  function rank(row) {
    if (direction === 0) return 0;
    if (row[scoreColumn] == null) return Number.MAX_VALUE;
    return direction * row[scoreColumn];
  }
  return rows.toSorted((a, b) => rank(a) - rank(b) || compareNames(a.source, b.source) || a.seed - b.seed);
}

function sourceHeading(source, rows) {
  const originals = new Set(rows.filter((row) => !row.error).map(originalOf));
  const images = [...originals].map((src) => element("img", { loading: "lazy", src, alt: "original" }));
  const heading = element("th", { scope: "row" });
  heading.append(element("div", { className: "originals" }, ...images));
  heading.append(element("div", { className: "name" }, ...wrappable(source)));
  for (const column of labelColumns) {
    const value = rows[0][column];
    if (value != null) heading.append(element("small", {}, `${withoutPrefix(column)}: ${value}`));
  }
  heading.append(sourceButton(source));
  return heading;
}

function cellOf(rows, tilesAcross, scoreColumn) {
  const grid = element("div", { className: "seeds", style: `grid-template-columns: repeat(${tilesAcross}, max-content)` });
  for (const row of rows) {
    grid.append(row.error ? failureTile(row) : stimulusTile(row, `${row.seed} · ${brief(row[scoreColumn])}`));
  }
  return element("td", {}, grid);
}

// Returns how many tiles lie side by side in each cell.
function chooseTilesAcross(rowsBySource, nVariants) {
  let mostSeeds = 1;
  for (const rows of rowsBySource.values()) {
    for (const seeds of groupedBy(rows, "variant").values()) mostSeeds = Math.max(mostSeeds, seeds.length);
  }
  const tileWidth = 4 + parseInt(getComputedStyle(document.body).getPropertyValue("--tile"));
  const fitInWindow = Math.floor((innerWidth - 80) / tileWidth) - 1; // the original takes the width of one
  const preferred = Math.max(SEEDS_ACROSS, Math.floor(fitInWindow / nVariants));
  return Math.max(1, Math.min(mostSeeds, fitInWindow, preferred));
}

function fillSheet(view) {
  const scoreColumn = view.get("score") ?? scoreColumns[0];
  const passing = sheetRows.filter((row) => passesFilters(row, view));
  const rowsBySource = groupedBy(sortedRows(passing, scoreColumn, Number(view.get("order"))), "source");
  const variants = sortedDistinct(passing.map((row) => row.variant));
  const tilesAcross = chooseTilesAcross(rowsBySource, variants.length);

  const body = element("tbody", {});
  shownBySource = [];
  for (const [source, rows] of rowsBySource) {
    const rowsByVariant = groupedBy(rows, "variant");
    const cells = variants.map((variant) => cellOf(rowsByVariant.get(variant) ?? [], tilesAcross, scoreColumn));
    body.append(element("tr", {}, sourceHeading(source, rows), ...cells));
    const stimuli = rows.filter((row) => !row.error).sort((a, b) => compareNames(a.variant, b.variant));
    if (stimuli.length) shownBySource.push(stimuli);
  }
  const headings = ["original", ...variants].map((name) => element("th", { scope: "col" }, ...wrappable(name)));
  byId("sheet").replaceChildren(element("thead", {}, element("tr", {}, ...headings)), body);
  byId("shown").textContent = `${shownBySource.flat().length} of ${data.sheet.length} shown, each with its seed and score.`;
}

function drawSheet() {
  const view = currentView();
  for (const control of byId("controls").elements) {
    const isBeingTypedIn = control === document.activeElement && control.tagName === "INPUT";
    if (!isBeingTypedIn) control.value = view.get(control.name) ?? control.options?.[0]?.value ?? "";
  }

  // The sheet is filled anew only when its own part of the view changes. So marking never moves a tile, after which
  // the next click would land on another. The button `refilter` applies the filter on marks again.
  const viewOfSheet = currentView();
  viewOfSheet.delete("open");
  viewOfSheet.delete("zoom");
  if (String(viewOfSheet) !== drawnView) fillSheet(view);
  drawnView = String(viewOfSheet);
  byId("refilter").hidden = !view.has("mark");
  byId("refilter").disabled = shownBySource.flat().every((row) => passesMarkFilter(row, view));
}

// Returns the option, quoted for a shell, with which a report has the sources after `lastSource`.
function nextPageOption(lastSource) {
  let condition = `source > '${lastSource.replaceAll("'", "''")}'`;
  if (data.where) {
    // A comment at the end of the earlier condition would swallow the rest of its line.
    const earlier = data.where.includes("--") ? `${data.where}\n` : data.where;
    condition = `(${earlier}) AND ${condition}`;
  }
  return `--where "${condition.replace(/["$`\\]/g, "\\$&")}"`;
}

function describeSheet(counts) {
  let summary = `${countedStimuli(counts.stimuli)} of ${counted(counts.sources, "source")}`;
  summary += ` and ${counted(counts.variants, "variant")}`;
  if (data.where) summary += `, where ${data.where}`;
  summary += ".";
  if (counts.failures) summary += ` ${counts.failures} failed.`;
  byId("counts").textContent = summary;
  if (counts.shown === counts.stimuli) return;

  const note = byId("left-out");
  note.append(`The sheet leaves out ${countedStimuli(counts.stimuli - counts.shown)}. `);
  const isFirstSourceCut = sheetRows.length >= data.max_tiles && counts.shown_sources === 1;
  if (isFirstSourceCut) {
    note.append("It has the lowest seeds of the first source; --where chooses others.");
  } else {
    note.append(`It has the first ${counted(counts.shown_sources, "source")}. For the next, report with `);
    note.append(element("code", {}, nextPageOption(counts.last_source)));
  }
}

addControls();
describeSheet(data.counts);
