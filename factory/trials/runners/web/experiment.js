// The course of a session. Each `yield` hands jsPsych one trial or screen, and gets back its data.
const CARD_START_PX = 150; // far too small for any screen, so a card that was left alone is known
const PLAUSIBLE_SCREEN_CM = [15, 150];
const KEYS_PICTURE = '<div id="keys" aria-hidden="true"><span>←</span><span>→</span><span>↓</span></div>';

function whyUnsuitable({ mobile, browser }) {
  const hasOnlyTouch = matchMedia("(any-pointer: coarse)").matches && !matchMedia("(any-pointer: fine)").matches;
  if (mobile || hasOnlyTouch) {
    return "This task needs a desktop or laptop computer with a keyboard. Please open the same link on one.";
  }
  // jsPsych gives Safari no full screen, and Safari does not tell a page how far it is zoomed.
  if (browser === "safari" || "ALLOW_KEYBOARD_INPUT" in Element) {
    return "This task cannot control the size of its pictures in this browser. Please open the same link in Chrome, Edge or Firefox.";
  }
  if (!document.fullscreenEnabled) {
    return "This task needs the full screen, which it cannot have here. Please open its link in a tab of its own.";
  }
  return "";
}

const browserCheck = {
  type: jsPsychBrowserCheck,
  features: ["browser", "browser_version", "mobile", "vsync_rate"],
  vsync_frame_count: 30,
  inclusion_function: (found) => !whyUnsuitable(found),
  exclusion_message: (found) => paragraphs([whyUnsuitable(found)]),
};

function fullScreen(texts) {
  return { type: jsPsychFullscreen, message: paragraphs(texts), button_label: "Continue", on_load: focusButton };
}

async function* openSession() {
  const participant = addressParameter("participant") ?? addressParameter("PROLIFIC_PID");
  const askedList = addressParameter("list");
  const fresh = Object.assign(new Session(), { participant, askedList });
  const earlier = storedSessions().findLast((one) => one.participant === participant && (participant || one.askedList === askedList));
  if (!earlier) return fresh;

  // With a code in the address it is the same person. On Prolific, nobody takes part twice.
  const isOver = earlier.isFinished && (earlier.isSaved || (!host && earlier.isDownloaded));
  const isOnProlific = addressParameter("PROLIFIC_PID");
  if (!earlier.lines.length || isOnProlific || (participant && !isOver)) return earlier;

  const text = isOver ? "A session has already been finished in this browser." : "An earlier session in this browser was not finished.";
  const choices = [isOver ? "Show its last page again" : "Go on with it", "Start a new session"];
  const { response } = yield message([text], choices);
  if (response === 0) return earlier;
  if (!earlier.isSaved && !earlier.isDownloaded) earlier.download();
  return fresh;
}

// Two tabs would each overwrite the other's answers, so the one that was opened first gives way.
function giveWayToOtherTabs(session) {
  const channel = new BroadcastChannel(session.key);
  channel.postMessage("opened");
  channel.onmessage = () => {
    isInOtherTab = true;
    const text = "The task is now open in another tab. Please close this one.";
    jsPsych.abortExperiment(paragraphs([text]));
  };
}

async function* measureScreen(session) {
  // A stated width is that of the first screen. Any other is measured.
  if (settings.screen_cm && !session.screen) {
    const { width } = windowSize();
    return { width, pixelsPerCm: width / settings.screen_cm };
  }
  let complaint = [];
  while (true) {
    const card = yield {
      type: jsPsychVirtualChinrest,
      blindspot_reps: 0,
      item_init_size: CARD_START_PX,
      adjustment_prompt: paragraphs([
        ...complaint,
        "Hold a bank card, or any card of that size, against the screen. Drag the red corner until the box is as wide as the card.",
        "If you have no card, use a ruler: the box must be 8.6 cm (3.4 inches) wide.",
      ]),
      adjustment_button_prompt: "The box has the right size",
      on_load: focusButton,
    };
    const { width } = windowSize();
    const pixelsPerCm = (devicePixelRatio * card.item_width_px) / (card.item_width_mm / 10);
    const [narrowest, widest] = PLAUSIBLE_SCREEN_CM;
    const isPlausible = width / pixelsPerCm > narrowest && width / pixelsPerCm < widest;
    if (card.item_width_px !== CARD_START_PX && isPlausible) return { width, pixelsPerCm };
    complaint = ["That cannot be the size of a card. Please try once more."];
  }
}

// Returns once the trials can be shown as they should. It says whether the observer had to do anything for that.
async function* getReady(session, trials) {
  const fits = (trial) => task.layout(trial, new Geometry(session.screen), windowSize()).fits;
  for (let wasHeldUp = false; ; wasHeldUp = true) {
    if (!hasAttention()) {
      yield fullScreen(["The task is paused. It runs only while this page is in front and fills the screen."]);
    } else if (!isMeasured(session.screen)) {
      const screen = yield* measureScreen(session);
      if (hasAttention()) session.screen = screen;
      session.store();
    } else if (!trials.every(fits)) {
      const texts = [
        "The pictures do not fit on this screen.",
        "If the page is zoomed in, press Ctrl and 0 (on a Mac, Command and 0). Otherwise please use a computer with a larger screen, or tell the researcher that you cannot take part.",
      ];
      const { response } = yield message(texts, ["Try again", "Measure the screen again"]);
      if (response === 1) session.screen = null;
    } else {
      return wasHeldUp;
    }
  }
}

const CONNECTION_LOST = "Part of the task could not be loaded. Please check your internet connection. No answer is lost.";

async function* loadList(session) {
  session.list ??= await chooseList(session);
  session.store();
  while (true) {
    try {
      const list = await loadData(`draws/${session.list}`);
      // Several observers name the pictures of one list, each in an order that follows from their session.
      if (settings.task === "naming") {
        jsPsych.randomization.setSeed(session.id);
        list.trials = jsPsych.randomization.shuffle(list.trials);
      }
      return list;
    } catch {
      yield message([CONNECTION_LOST], ["Try again"]);
    }
  }
}

function scoreAfter(run, session) {
  if (!run || settings.task === "naming") return [];
  const scores = session.scores.slice(run.score_from, run.stop);
  const percent = Math.round((100 * scores.filter(Boolean).length) / scores.length);
  return [`${run.is_practice ? "In that practice" : "So far"}, ${percent} % of your answers were right.`];
}

function rowOf(result, { session, run, trial, geometry, device }) {
  return {
    task: settings.task,
    experiment: settings.experiment,
    participant: session.participant ?? session.id,
    session: session.id,
    list: session.list,
    trial: trial.trial,
    practice: Number(run.is_practice),
    ...(settings.task === "naming" ? {} : { block: run.block }),
    ...result.columns,
    pixels_per_degree: rounded(geometry.pixels(1), 2),
    zoom: rounded(result.zoom, 4),
    interruptions: session.showings - 1,
    frame_hz: device.vsync_rate,
    browser: `${device.browser} ${device.browser_version}`,
    prolific_study: addressParameter("STUDY_ID"),
    prolific_submission: addressParameter("SESSION_ID"),
    trial_type: result.trial_type,
    trial_index: result.trial_index,
    time_elapsed: result.time_elapsed,
  };
}

async function* doRun(session, trials, run, device) {
  let isAfterText = true;
  while (session.lines.length < run.stop) {
    const trial = trials[session.lines.length];
    const wasHeldUp = yield* getReady(session, [trial]);
    const needsFixation = (isAfterText || wasHeldUp) && settings.task !== "naming";
    const timing = {
      durationMs: run.duration_ms,
      pauseMs: needsFixation ? settings.after_break_ms : settings.pause_ms,
      isPractice: run.is_practice,
      count: `${session.lines.length + 1} of ${trials.length}`,
    };
    const geometry = new Geometry(session.screen);
    session.showings += 1;
    session.store();
    const result = yield { type: TaskPlugin, given: () => ({ trial, timing, geometry, frameHz: device.vsync_rate }) };

    isAfterText = true;
    if (!result.columns) {
      sendNewAnswers(session);
      yield fullScreen(["The task is paused, because its window changed or was left.", "The last trial will be shown again."]);
      continue;
    }
    session.add(rowOf(result, { session, run, trial, geometry, device }), result.columns.response === trial.right);
    if (host?.takesEachTrial) sendNewAnswers(session);
    // The next trial waits for a key, so a late answer cannot count for it, and an absent observer misses no more.
    if (settings.task === "oddity" && !result.columns.response) yield message([settings.too_slow, settings.keys]);
    else isAfterText = false;
  }
}

async function* doTask(session, device) {
  const isResumed = session.lines.length > 0;
  const welcome = isResumed
    ? ["Welcome back. Your answers were kept, and the task goes on where you stopped."]
    : ["Welcome.", settings.overview];
  const storage = session.store()
    ? "If the page closes by mistake, open the same link in this browser to go on."
    : "This browser does not let the task keep your place. Please do not close or reload this page before the end.";
  yield fullScreen([...welcome, storage, "The task will now fill the screen. Press Enter, or click the button."]);
  yield* getReady(session, []);
  const { runs, trials } = yield* loadList(session);
  yield* getReady(session, trials);
  yield message(settings.instructions, ["Continue"], settings.task === "oddity" ? KEYS_PICTURE : "");

  for (const [index, run] of runs.entries()) {
    const done = session.lines.length;
    if (done >= run.stop) continue;
    sendNewAnswers(session);
    while (!(yield preloading(trials.slice(done, run.stop))).success) {
      yield message([CONNECTION_LOST], ["Try again"]);
    }
    const [heading, ...reminders] = run.text;
    const news = done === run.start
      ? [...scoreAfter(runs[index - 1], session), heading]
      : [`You have done ${done} of ${trials.length} trials in all.`];
    yield message([...news, ...reminders], ["Start"]);
    yield* doRun(session, trials, run, device);
  }
}

async function* doSession(device) {
  const session = yield* openSession();
  giveWayToOtherTabs(session);
  guardAgainstLeaving(session);
  if (!session.isFinished) yield* doTask(session, device);
  return session;
}

// jsPsych lets a timeline grow while it runs, so each trial adds the next one as it finishes.
async function start() {
  const timeline = [];
  let steps = null;
  let finished = null;
  async function addNext(data) {
    if (isInOtherTab || (!steps && whyUnsuitable(data))) return;
    steps ??= doSession(data);
    const { done, value } = await steps.next(data);
    if (done) finished = value;
    else timeline.push({ ...value, on_finish: addNext });
  }
  timeline.push({ ...browserCheck, on_finish: addNext });

  document.body.style.background = `rgb(${settings.background}, ${settings.background}, ${settings.background})`;
  document.body.style.color = settings.ink;
  document.body.style.setProperty("--ink", settings.ink);
  document.getElementById("loading").remove();
  try {
    await jsPsych.run(timeline);
    if (finished) await finish(finished);
  } catch (error) {
    showScreen("failed", ["Something went wrong. Please reload the page to go on.", String(error)], { Reload: () => location.reload() });
    throw error;
  }
}

if (settings.host === "jatos") jatos.onLoad(start);
else start();
