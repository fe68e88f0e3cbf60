// The sheet: a row for each source, a column for each variant, and every seed.
const SEEDS_ACROSS = 5;
const tiles = [...data.sheet.map((id) => rows.get(id)), ...data.failures];
const CHOOSERS = ["variant", "source", ...labelNames];
let shownLines = []; // for each source, its stimuli as the sheet shows them
let drawnView = null;

function thumbnail(row, picture, list) {
  const image = element("img", { loading: "lazy", src: picture, alt: `${row.source}, ${row.variant}, seed ${row.seed}` });
  return element("button", { className: "thumb", onclick: () => openViewer(row.id, list) }, image);
}

function tileOf(row, ...children) {
  const made = element("div", { className: "tile" }, ...children);
  made.dataset.id = row.id;
  return made;
}

// `list` has the ids through which the viewer is to step, if not those of the sheet.
function tile(row, caption, list = null) {
  const markButton = (choice, sign) => {
    const onclick = onFirstClick(() => toggleMark(row, choice));
    return element("button", { className: choice, title: choice, ariaLabel: choice, onclick }, sign);
  };
  const footer = element("footer", {}, element("span", {}, caption), markButton("keep", "✓"), markButton("drop", "✕"));
  return tileOf(row, thumbnail(row, row.pictures[0], list), footer);
}

function sourceButton(source) {
  const button = element("button", { className: "drop-source", onclick: onFirstClick(() => toggleSource(source)) });
  button.dataset.source = source;
  return button;
}

function addControls() {
  const labelled = (label, control) => element("label", {}, `${label} `, control);
  const chooser = (name, label, options) => labelled(label, element("select", { name }, ...options.map((option) => new Option(...option))));
  const bound = (name) => labelled(name, element("input", { name, type: "number", step: "any" }));
  const group = (title, ...controls) => element("div", { role: "group", ariaLabel: title }, element("b", {}, title), ...controls);
  const scores = SCORES.map((name) => [name, name]);
  const columnChoosers = CHOOSERS.map((name) => {
    const values = distinct(tiles.map((row) => row[name]).filter((value) => value != null));
    return chooser(name, name.replace("label_", ""), [["all", ""], ...values.map((value) => [value, value])]);
  });
  byId("controls").append(
    group("Only",
      ...columnChoosers,
      chooser("mark", "marked", [["any", ""], ["keep", "keep"], ["drop", "drop"], ["not yet", "none"]]),
      element("span", {}, chooser("filter", "with", scores), bound("from"), bound("to"))),
    group("Score",
      chooser("score", "under each picture", scores),
      chooser("order", "sort", [["by name and seed", ""], ["by that score, lowest first", "1"], ["by that score, highest first", "-1"]])),
  );
  byId("options").open = innerWidth > 600; // on a phone, the controls would fill the first screen
  byId("controls").oninput = ({ target }) => setView(target.name, target.value);
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("refilter").onclick = () => {
    drawnView = null;
    draw();
  };
}

function passing(asked) {
  const [from, to] = ["from", "to"].map((name) => parseFloat(asked.get(name)));
  const score = asked.get("filter") ?? SCORES[0];
  return tiles.filter((row) => {
    if (row.id === asked.get("open")) return true; // after a reload, the viewer steps on from there
    const value = row[score] ?? NaN;
    const isChosen = CHOOSERS.every((name) => !asked.has(name) || row[name] === asked.get(name));
    const isInRange = (isNaN(from) || value >= from) && (isNaN(to) || value <= to);
    return isChosen && isInRange && hasAskedMark(row, asked);
  });
}

function hasAskedMark(row, asked) {
  return !asked.has("mark") || (!row.error && (markOf(row) || "none") === asked.get("mark"));
}

function sourceHeading(source, stimuli) {
  const originals = new Set(stimuli.flatMap((row) => row.pictures?.[1] ?? []));
  const images = [...originals].map((src) => element("img", { loading: "lazy", src, alt: "original" }));
  const labels = labelNames.filter((name) => stimuli[0][name] != null);
  return element("th", { scope: "row" },
    element("div", { className: "originals" }, ...images),
    element("div", { className: "name" }, ...wrappable(source)),
    ...labels.map((name) => element("small", {}, `${name.replace("label_", "")}: ${stimuli[0][name]}`)),
    sourceButton(source));
}

function cell(stimuli, across, score) {
  const content = stimuli.map((row) => {
    if (row.error) return element("div", { className: "tile failed", title: row.error }, `Seed ${row.seed} failed: ${row.error}`);
    return tile(row, `${row.seed} · ${brief(row[score])}`);
  });
  return element("td", {}, element("div", { className: "seeds", style: `grid-template-columns: repeat(${across}, max-content)` }, ...content));
}

function seedsAcross(lines, variants) {
  const most = Math.max(1, ...lines.flatMap(([, stimuli]) => [...groupedBy(stimuli, "variant").values()].map((seeds) => seeds.length)));
  const tileWidth = 4 + parseInt(getComputedStyle(document.body).getPropertyValue("--tile"));
  const fitting = Math.floor((innerWidth - 80) / tileWidth) - 1;
  return Math.max(1, Math.min(most, fitting, Math.max(SEEDS_ACROSS, Math.floor(fitting / variants.length))));
}

function fillSheet(asked) {
  const score = asked.get("score") ?? SCORES[0];
  const direction = Number(asked.get("order"));
  const rank = (row) => (direction && row[score] == null ? Number.MAX_VALUE : direction * (row[score] ?? 0));
  const shown = passing(asked).sort((a, b) => rank(a) - rank(b) || inOrder(a.source, b.source) || a.seed - b.seed);
  const variants = distinct(shown.map((row) => row.variant));
  const lines = [...groupedBy(shown, "source")];
  const across = seedsAcross(lines, variants);

  const headings = ["original", ...variants].map((name) => element("th", { scope: "col" }, ...wrappable(name)));
  const body = lines.map(([source, stimuli]) => {
    const byVariant = groupedBy(stimuli, "variant");
    return element("tr", {}, sourceHeading(source, stimuli), ...variants.map((name) => cell(byVariant.get(name) ?? [], across, score)));
  });
  byId("sheet").replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...body));
  shownLines = lines
    .map(([, stimuli]) => stimuli.filter((row) => !row.error).sort((a, b) => inOrder(a.variant, b.variant)))
    .filter((stimuli) => stimuli.length);
  byId("shown").textContent = `${shownLines.flat().length} of ${data.sheet.length} shown, each with its seed and score.`;
}

function drawSheet() {
  const asked = view();
  for (const control of byId("controls").elements) {
    const value = asked.get(control.name) ?? control.options?.[0]?.value ?? "";
    if (control !== document.activeElement || control.options) control.value = value;
  }
  // Marking never moves a tile, or the next click would land on another. The button applies the filter again.
  const ofSheet = view();
  for (const name of ["open", "zoom"]) ofSheet.delete(name);
  if (String(ofSheet) !== drawnView) fillSheet(asked);
  drawnView = String(ofSheet);
  byId("refilter").hidden = !asked.has("mark");
  byId("refilter").disabled = shownLines.flat().every((row) => hasAskedMark(row, asked));
}

function nextPageOption(lastSource) {
  const later = `source > '${lastSource.replaceAll("'", "''")}'`;
  // A comment at the end of the earlier condition would swallow the rest of its line.
  const earlier = data.where?.includes("--") ? `${data.where}\n` : data.where;
  const condition = earlier ? `(${earlier}) AND ${later}` : later;
  return `--where "${condition.replace(/["$`\\]/g, "\\$&")}"`;
}

function describeSheet({ stimuli, sources, variants, failures, shown, shown_sources, last_source }) {
  const where = data.where ? `, where ${data.where}` : "";
  const failed = failures ? ` ${failures} failed.` : "";
  byId("counts").textContent = `${counted(stimuli, "stimulus", "stimuli")} of ${counted(sources, "source")} and ${counted(variants, "variant")}${where}.${failed}`;
  if (shown === stimuli) return;
  byId("left-out").append(`The sheet leaves out ${counted(stimuli - shown, "stimulus", "stimuli")}. `);
  if (tiles.length < data.most_tiles || shown_sources > 1) {
    byId("left-out").append(`It has the first ${counted(shown_sources, "source")}. For the next, report with `, element("code", {}, nextPageOption(last_source)));
  } else {
    byId("left-out").append("It has the lowest seeds of the first source; --where chooses others.");
  }
}

addControls();
describeSheet(data.counts);
