// The section "Worth a look". concerns.py has its rules.
const totalCount = (groups) => groups.reduce((total, group) => total + group.count, 0);

// `count` is how many there are, and `nShown` how many of those the page shows.
function sectionHeading(title, explanation, { count, nShown = count }) {
  const sample = nShown < count ? ` These are ${nShown} of them.` : "";
  return [element("h3", {}, `${title}: ${withCommas(count)}`), element("p", { className: "note" }, explanation + sample)];
}

function exampleOf(concern, { id, reason }) {
  const row = rowsById.get(id);
  const stepIds = concern.examples.map((example) => example.id);
  const variantAndSeed = element("div", {});
  let tile;
  if (concern.is_about_source) {
    // A doubt about a source holds for all that was made of it, so the button drops the whole source.
    tile = tileOf(row, thumbnail(row, originalOf(row), stepIds), sourceButton(row.source));
  } else {
    tile = stimulusTile(row, "", stepIds);
    variantAndSeed.append(...wrappable(row.variant), `, seed ${row.seed}`);
  }
  const source = element("b", {}, ...wrappable(row.source));
  const words = element("div", {}, source, variantAndSeed, element("div", {}, reason));
  return element("div", { className: "example" }, tile, words);
}

function concernSection(concern) {
  const examples = concern.examples.map((example) => exampleOf(concern, example));
  const heading = sectionHeading(concern.title, concern.rule, { count: concern.count, nShown: examples.length });
  return [...heading, element("div", { className: "examples" }, ...examples)];
}

function failureLine({ source, variant, seeds, count, error }) {
  let whichSeeds = `${count > 1 ? "seeds" : "seed"} ${seeds.join(", ")}`;
  if (count > seeds.length) whichSeeds += " and more";
  return element("p", { className: "failure" }, element("b", {}, source), `, ${variant}, ${whichSeeds}: ${error}`);
}

function closingNote() {
  const note = element("p", { className: "note" });
  const notRaised = data.concerns.filter((concern) => !concern.count).map((concern) => concern.title.toLowerCase());
  if (notRaised.length) note.append(`None found: ${notRaised.join("; ")}.`);
  if (!scoreColumns.includes("likeness")) note.append(" No likeness has been measured; factory screen adds it.");
  return note;
}

function drawConcerns() {
  const list = byId("concern-list");
  for (const concern of data.concerns) {
    if (concern.count) list.append(...concernSection(concern));
  }
  if (data.counts.failures) {
    const counts = { count: data.counts.failures, nShown: totalCount(data.errors) };
    list.append(...sectionHeading("Failures", "The next run tries them again.", counts), ...data.errors.map(failureLine));
  }
  if (data.damaged.length) {
    list.append(...sectionHeading("Damaged images", data.damaged.join(". "), { count: data.damaged.length }));
  }
  list.append(closingNote());

  const total = totalCount(data.concerns) + data.counts.failures + data.damaged.length;
  byId("to-concerns").append(` (${withCommas(total)})`);
}

drawConcerns();
// These links scroll by themselves, as following them would replace the view that the address holds.
for (const section of ["concerns", "plots"]) {
  byId(`to-${section}`).onclick = (event) => {
    event.preventDefault();
    byId(section).scrollIntoView();
  };
}
