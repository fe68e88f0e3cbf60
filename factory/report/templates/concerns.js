// "Worth a look": each example with its source and its reason.
function section(title, count, rule, shown, ...content) {
  const more = shown < count ? ` These are ${shown} of them.` : "";
  return [element("h3", {}, `${title}: ${count.toLocaleString("en")}`), element("p", { className: "note" }, rule + more), ...content];
}

// A doubt about a source holds for all that was made of it, so its button drops the whole source.
function example({ id, reason }, ofSource, list) {
  const row = rows.get(id);
  const picture = ofSource ? tileOf(row, thumbnail(row, row.pictures[1], list), sourceButton(row.source)) : tile(row, "", list);
  const which = ofSource ? [] : [...wrappable(row.variant), `, seed ${row.seed}`];
  const words = element("div", {}, element("b", {}, ...wrappable(row.source)), element("div", {}, ...which), element("div", {}, reason));
  return element("div", { className: "example" }, picture, words);
}

const failure = ({ source, variant, seeds, count, error }) => element("p", { className: "failure" }, element("b", {}, source),
  `, ${variant}, seed${count > 1 ? "s" : ""} ${seeds.join(", ")}${count > seeds.length ? " and more" : ""}: ${error}`);
const sum = (items) => items.reduce((total, item) => total + item.count, 0);
const raised = data.concerns.filter((concern) => concern.count), calm = data.concerns.filter((concern) => !concern.count);

byId("concern-list").append(
  ...raised.flatMap(({ title, count, rule, examples, of_sources }) => section(title, count, rule, examples.length,
    element("div", { className: "examples" }, ...examples.map((one) => example(one, of_sources, examples.map(({ id }) => id)))))),
  ...(data.counts.failures
    ? section("Failures", data.counts.failures, "The next run tries them again.", sum(data.errors), ...data.errors.map(failure))
    : []),
  ...(data.damaged.length ? section("Damaged images", data.damaged.length, data.damaged.join(". "), Infinity) : []),
  element("p", { className: "note" },
    calm.length ? `None found: ${calm.map((concern) => concern.title.toLowerCase()).join("; ")}.` : "",
    SCORES.includes("likeness") ? "" : " No likeness has been measured; factory screen adds it."),
);
byId("to-concerns").append(` (${(sum(raised) + data.counts.failures + data.damaged.length).toLocaleString("en")})`);
for (const name of ["concerns", "plots"]) {
  byId(`to-${name}`).onclick = (event) => byId(name).scrollIntoView(event.preventDefault()); // the address holds the view
}
