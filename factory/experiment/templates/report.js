// Users' text only ever goes into textContent.
const { rows, sheet } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const picture = (key) => "pictures/" + key.split("/").pop();
const brief = (value) => (typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(3) : value ?? "–");
const stimuli = sheet.map((id) => rows[id]);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function thumbnail(row, caption) {
  const image = element("img", { loading: "lazy", src: picture(row.image), alt: `${row.source}, ${row.variant}` });
  return element("button", { className: "thumb", onclick: () => showDetail(row) }, image, caption);
}

function showDetail(row) {
  byId("title").textContent = `${row.source} · ${row.variant} · seed ${row.seed}`;
  byId("original").src = picture(row.original);
  byId("stimulus").src = picture(row.image);
  const steps = row.loss_curve_iterations, logs = row.loss_curve.map((loss) => Math.log(Math.max(loss, 1e-30)));
  const top = Math.max(...logs), span = top - Math.min(...logs) || 1, width = Math.log1p(steps.at(-1)) || 1;
  const points = logs.map((value, at) => [(300 * Math.log1p(steps[at])) / width, (200 * (top - value)) / span]);
  byId("curve").setAttribute("points", points.join(" "));
  byId("curve-caption").textContent = steps.length > 1
    ? `Loss: ${brief(row.loss_initial)} to ${brief(row.loss_before_matching)}, on log axes`
    : "No loss curve: made in one pass";
  const shown = Object.entries(row).filter(([, value]) => !Array.isArray(value));
  byId("row").replaceChildren(
    ...shown.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, String(brief(value))))),
  );
  byId("detail").showModal();
}

function passing(score) {
  const words = byId("find").value.toLowerCase().split(/\s+/);
  const [low, high] = ["low", "high"].map((id) => byId(id).valueAsNumber);
  return stimuli.filter((row) => {
    const labels = Object.keys(row).filter((name) => name.startsWith("label_")).map((name) => row[name]);
    const text = [row.source, row.variant, row.model, ...labels].join(" ").toLowerCase(), value = row[score] ?? NaN;
    return words.every((word) => text.includes(word)) && (isNaN(low) || value >= low) && (isNaN(high) || value <= high);
  });
}

function drawSheet() {
  const score = byId("score").value, order = +byId("order").value, shown = passing(score);
  const rank = (row) => (row[score] === null ? Number.MAX_VALUE : order * row[score]);
  if (order) shown.sort((a, b) => rank(a) - rank(b));
  const variants = [...new Set(shown.map((row) => row.variant))].sort();
  const lines = new Map(); // one for each original, as a source can be prepared in several ways
  for (const row of shown) {
    const key = `${row.source} ${row.original}`;
    lines.set(key, [...(lines.get(key) ?? []), row]);
  }
  const line = (some) => element("tr", {},
    element("th", {}, element("img", { loading: "lazy", src: picture(some[0].original), alt: "original" }), some[0].source),
    ...variants.map((variant) => element("td", {}, element("div", {},
      ...some.filter((row) => row.variant === variant).map((row) => thumbnail(row, `seed ${row.seed} · ${brief(row[score])}`))))));
  byId("sheet").replaceChildren(
    element("thead", {}, element("tr", {}, ...["original", ...variants].map((name) => element("th", {}, name)))),
    element("tbody", {}, ...[...lines.values()].map(line)),
  );
  byId("shown").textContent = `${shown.length} of ${stimuli.length} shown`;
}

const scores = Object.keys(stimuli[0] ?? {}).filter((name) => stimuli.some((row) => typeof row[name] === "number"));
byId("score").append(...scores.map((name) => new Option(name, name, false, name === "loss_after_matching")));
byId("controls").oninput = drawSheet;
for (const place of document.querySelectorAll("[data-id]")) {
  const row = rows[place.dataset.id];
  place.append(thumbnail(row, `${row.model}, seed ${row.seed}`));
}
drawSheet();
