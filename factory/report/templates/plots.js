// Each plot asks a question, and says what it leaves out.
const SETTLED = 0.1;
const QUESTIONS = [
  { title: "Which stimuli match their model worst?", column: "loss_after_matching", isLog: true, ownScales: true,
    how: "The stored image's loss; further right is worse. Each variant has its own units and axis." },
  { title: "What did matching cost?", column: "damage", isLog: true, spans: [0.5, 2], reference: 1, fits: (one) => one.descends && one.is_matched,
    how: "The stored image's loss over the loss where the free descent ended. Above 1, matching the histogram or contrast made it that many times worse. " +
      "Below 1, the refined recipe's further steps more than made up for it.", otherwise: "no descent, or match: none" },
  { title: "Is a texture a copy of its original?", column: "copying", spans: [0, 0.2], reference: 0.15, fits: (one) => one.is_texture,
    how: "xcorr_64 less self_xcorr_64; above 0.15, crops fit the original better than its own do.", otherwise: "no texture" },
  { title: "How much of the original's layout is left?", column: "ms_ssim",
    how: "MS-SSIM; 1 is a copy. It needs over 160 px a side, and an original of the same size." },
  { title: "Could the object be recognized?", column: "likeness", how: "Likeness; published texforms have about 0.1." },
  { title: "Are the variants equally bright?", column: "mean_luminance", spans: [0.4, 0.6], how: "Mean luminance, from 0 to 1. pick --equate evens it out." },
  { title: "Do they have equal contrast?", column: "rms_contrast", how: "The SD of luminance." },
  { title: "Where did the time go?", column: "total_seconds", isLog: true, how: "Seconds for each stimulus." },
];
const plottedVariants = [...data.variants].sort((a, b) => inOrder(a.variant, b.variant)), dotsOf = groupedBy(data.dots, "variant");
const named = (variants) => variants.map((one) => one.variant).join(", ");
const plot = (title, notes, chart, className = "") =>
  element("figure", { className }, element("h3", {}, title), element("p", { className: "note" }, ...wrappable(notes.filter(Boolean).join(" "))), chart);

function stripPlot(question) {
  const { title, how, column, isLog, fits = () => true, otherwise } = question;
  const fitting = plottedVariants.filter(fits), unfit = plottedVariants.filter((one) => !fits(one));
  const isKnown = (dot) => dot[column] != null && (!isLog || dot[column] > 0);
  const groups = new Map(fitting.map(({ variant }) => [variant, dotsOf.get(variant).filter(isKnown)]).filter(([, dots]) => dots.length));
  const unknown = fitting.flatMap(({ variant }) => dotsOf.get(variant)).length - [...groups.values()].flat().length;
  const notes = [how, unfit.length && `Left out (${otherwise}): ${named(unfit)}.`, unknown && `Left out: ${unknown} with no value.`];
  return groups.size ? [plot(title, notes, strips(groups, question))] : [];
}

// The share by which the loss fell over the last tenth of the iterations. It is read between the stored points.
function lateFall(row) {
  const points = pointsOf(row);
  const [lastStep, lastLoss] = points.at(-1);
  const step = Math.max(points[0][0], 0.9 * lastStep);
  const after = points.findIndex(([at]) => at > step);
  const [[step0, loss0], [step1, loss1]] = [points[after - 1], points[after]];
  return 1 - lastLoss / (loss0 * (loss1 / loss0) ** ((step - step0) / (step1 - step0)));
}

function curvePanel({ variant, count, worst }, stimuli) {
  const falls = stimuli.map(lateFall);
  const settled = falls.filter((fall) => Math.abs(fall) < SETTLED).length;
  const change = Math.round(100 * median(falls));
  const verdict = `${settled} of ${stimuli.length} had settled. In the last tenth, the median loss ${change < 0 ? "rose" : "fell"} by ${Math.abs(change)} %.`;
  const sample = stimuli.length < count ? ` These are ${stimuli.length} of its ${count.toLocaleString("en")} curves.` : "";
  return element("div", {}, element("b", {}, ...wrappable(variant)), element("div", {}, verdict, element("small", {}, sample)), curves(stimuli, worst));
}

function curvePlot() {
  const byVariant = groupedBy(data.curves.filter((row) => pointsOf(row).length > 1), "variant");
  const panels = plottedVariants.filter(({ variant }) => byVariant.has(variant)).map((one) => curvePanel(one, byVariant.get(one.variant)));
  const without = plottedVariants.filter(({ variant }) => !byVariant.has(variant));
  const notes = [
    `A descent counts as settled if its loss changed by less than ${100 * SETTLED} % over the last tenth of its iterations.`,
    "The others would match better with more iterations, though a texform is left loose on purpose.",
    "A curve jumps up where the histogram is first held, or where finer scales join. Red is the worst stored loss.",
    without.length && `Left out (no curve): ${named(without)}.`,
  ];
  return panels.length ? [plot("Had the descent settled?", notes, element("div", { className: "panels" }, ...panels), "wide")] : [];
}

byId("plot-list").append(...curvePlot(), ...QUESTIONS.flatMap(stripPlot));
byId("plots-note").textContent = data.dots.length < data.counts.stimuli
  ? `These show ${data.dots.length.toLocaleString("en")} of the ${data.counts.stimuli.toLocaleString("en")} stimuli: for each of the ` +
    `first ${counted(data.variants.length, "variant")}, its worst, and a random sample spread over the sources. The sheet's filters do not apply.`
  : "A dot is a stimulus, and a click opens it. The sheet's filters do not apply.";
