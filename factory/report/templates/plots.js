// The section "Plots". Each plot asks a question, and says what it leaves out.
const SETTLED = 0.1; // a descent has settled if its loss changed by less than this share over its last tenth

// Each question gets a strip of dots for each variant:
//   column       What is plotted; one of `_PLOTTED` in contents.py.
//   isLog        Whether the axis is logarithmic.
//   ownScales    Whether each strip has an axis of its own.
//   mustReach    Values that the axis must reach, so that it does not magnify what is too small to matter.
//   reference    A value that gets a dashed line.
//   appliesTo    Which variants are plotted. `whyNot` is said of the others.
const QUESTIONS = [
  {
    title: "Which stimuli match their model worst?",
    explanation: "The stored image's loss; further right is worse. Each variant has its own units and axis.",
    column: "loss_after_matching",
    isLog: true,
    ownScales: true,
  },
  {
    title: "What did matching cost?",
    explanation:
      "The stored image's loss over the loss where the free descent ended. Above 1, matching the histogram or " +
      "contrast made it that many times worse. Below 1, the refined recipe's further steps more than made up for it.",
    column: "matching_cost",
    isLog: true,
    mustReach: [0.5, 2],
    reference: 1,
    appliesTo: (variant) => variant.descends && variant.is_matched,
    whyNot: "no descent, or match: none",
  },
  {
    title: "Is a texture a copy of its original?",
    explanation: "xcorr_64 less self_xcorr_64; above 0.15, crops fit the original better than its own do.",
    column: "copying",
    mustReach: [0, 0.2],
    reference: 0.15,
    appliesTo: (variant) => variant.is_texture,
    whyNot: "no texture",
  },
  {
    title: "How much of the original's layout is left?",
    explanation: "MS-SSIM; 1 is a copy. It needs over 160 px a side, and an original of the same size.",
    column: "ms_ssim",
  },
  {
    title: "Could the object be recognized?",
    explanation: "Likeness; published texforms have about 0.1.",
    column: "likeness",
  },
  {
    title: "Are the variants equally bright?",
    explanation: "Mean luminance, from 0 to 1. pick --equate evens it out.",
    column: "mean_luminance",
    mustReach: [0.4, 0.6],
  },
  {
    title: "Do they have equal contrast?",
    explanation: "The SD of luminance.",
    column: "rms_contrast",
  },
  {
    title: "Where did the time go?",
    explanation: "Seconds for each stimulus.",
    column: "total_seconds",
    isLog: true,
  },
];
const plottedVariants = data.variants.toSorted((a, b) => compareNames(a.variant, b.variant));

function addPlot(title, notes, chart, className = "") {
  const note = element("p", { className: "note" }, ...wrappable(notes.join(" ")));
  byId("plot-list").append(element("figure", { className }, element("h3", {}, title), note, chart));
}

function addStripPlot(question) {
  const { column, isLog, appliesTo = () => true } = question;
  const canBePlotted = (dot) => dot[column] != null && (!isLog || dot[column] > 0);
  const allDots = groupedBy(data.dots, "variant");

  const dotsByVariant = new Map();
  const otherVariants = [];
  let nWithoutValue = 0;
  for (const plotted of plottedVariants) {
    const name = plotted.variant;
    if (!appliesTo(plotted)) {
      otherVariants.push(name);
      continue;
    }
    const dots = allDots.get(name).filter(canBePlotted);
    nWithoutValue += allDots.get(name).length - dots.length;
    if (dots.length) dotsByVariant.set(name, dots);
  }
  if (!dotsByVariant.size) return;

  const notes = [question.explanation];
  if (otherVariants.length) notes.push(`Left out (${question.whyNot}): ${otherVariants.join(", ")}.`);
  if (nWithoutValue) notes.push(`Left out: ${nWithoutValue} with no value.`);
  addPlot(question.title, notes, stripChart(dotsByVariant, question));
}

// Returns the share by which the loss fell over the last tenth of the iterations. Only some points of a curve are
// stored, so the loss at the start of that tenth is interpolated, on a logarithmic scale.
function lateFall(row) {
  const points = lossPoints(row);
  const last = points.at(-1);
  const start = Math.max(points[0].iteration, 0.9 * last.iteration);
  const before = points.findLast((point) => point.iteration <= start);
  const after = points.find((point) => point.iteration > start);
  const share = (start - before.iteration) / (after.iteration - before.iteration);
  const lossAtStart = before.loss * (after.loss / before.loss) ** share;
  return 1 - last.loss / lossAtStart;
}

function curvePanel({ variant, count, worst }, stimuli) {
  const falls = stimuli.map(lateFall);
  const nSettled = falls.filter((fall) => Math.abs(fall) < SETTLED).length;
  const percent = Math.round(100 * median(falls));
  const change = `${percent < 0 ? "rose" : "fell"} by ${Math.abs(percent)} %`;
  const verdict = `${nSettled} of ${stimuli.length} had settled. In the last tenth, the median loss ${change}.`;
  const sample = stimuli.length < count ? ` These are ${stimuli.length} of its ${withCommas(count)} curves.` : "";
  const words = element("div", {}, verdict, element("small", {}, sample));
  return element("div", {}, element("b", {}, ...wrappable(variant)), words, curveChart(stimuli, worst));
}

function addCurvePlot() {
  const curvesByVariant = groupedBy(data.curves.filter(hasCurve), "variant");
  const panels = [];
  const otherVariants = [];
  for (const plotted of plottedVariants) {
    const stimuli = curvesByVariant.get(plotted.variant);
    if (stimuli) panels.push(curvePanel(plotted, stimuli));
    else otherVariants.push(plotted.variant);
  }
  if (!panels.length) return;

  const notes = [
    `A descent counts as settled if its loss changed by less than ${100 * SETTLED} % over the last tenth of its iterations.`,
    "The others would match better with more iterations, though a texform is left loose on purpose.",
    "A curve jumps up where the histogram is first held, or where finer scales join. Red is the worst stored loss.",
  ];
  if (otherVariants.length) notes.push(`Left out (no curve): ${otherVariants.join(", ")}.`);
  addPlot("Had the descent settled?", notes, element("div", { className: "panels" }, ...panels), "wide");
}

function whatThePlotsShow() {
  if (data.dots.length === data.counts.stimuli) return "A dot is a stimulus, and a click opens it.";
  return (
    `These show ${withCommas(data.dots.length)} of the ${withCommas(data.counts.stimuli)} stimuli: for each of the ` +
    `first ${counted(data.variants.length, "variant")}, its worst, and a random sample spread over the sources.`
  );
}

addCurvePlot();
for (const question of QUESTIONS) addStripPlot(question);
byId("plots-note").textContent = `${whatThePlotsShow()} The sheet's filters do not apply.`;
