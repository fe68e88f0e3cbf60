// The course of a session. Each `yield` hands jsPsych one trial or screen, and gets back its data.
const CARD_START_PX = 150; // this is far too small for any screen, so it shows that the box was left alone
const NARROWEST_SCREEN_CM = 15;
const WIDEST_SCREEN_CM = 150;
const CONNECTION_LOST = "Part of the task could not be loaded. Please check your internet connection. No answer is lost.";

// Returns what to tell an observer whose device cannot show the task, or an empty text. `device` is the result of
// jsPsych's browser check.
function whyUnsuitable(device) {
  const hasOnlyTouch = matchMedia("(any-pointer: coarse)").matches && !matchMedia("(any-pointer: fine)").matches;
  if (device.mobile || hasOnlyTouch) {
    return "This task needs a desktop or laptop computer with a keyboard. Please open the same link on one.";
  }
  // jsPsych gives Safari no full screen, and Safari does not tell a page how far it is zoomed.
  if (device.browser === "safari" || "ALLOW_KEYBOARD_INPUT" in Element) {
    return (
      "This task cannot control the size of its pictures in this browser. " +
      "Please open the same link in Chrome, Edge or Firefox."
    );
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
  inclusion_function: (device) => !whyUnsuitable(device),
  exclusion_message: (device) => paragraphs([whyUnsuitable(device)]),
};

function fullScreen(texts) {
  return { type: jsPsychFullscreen, message: paragraphs(texts), button_label: "Continue", on_load: focusButton };
}

// Returns this observer's earlier session in this browser, or else a new one. In doubt, the observer is asked.
async function* openSession() {
  const fresh = new Session();
  fresh.participant = addressParameter("participant") ?? addressParameter("PROLIFIC_PID");
  fresh.askedList = addressParameter("list");
  const earlier = storedSessions().findLast((stored) => {
    if (fresh.participant) return stored.participant === fresh.participant;
    return !stored.participant && stored.askedList === fresh.askedList;
  });
  if (!earlier) return fresh;

  const isHandedIn = earlier.isSaved || (!host && earlier.isDownloaded);
  const isOver = earlier.isFinished && isHandedIn;
  if (!earlier.lines.length) return earlier;
  if (addressParameter("PROLIFIC_PID")) return earlier; // on Prolific, nobody takes part twice
  if (fresh.participant && !isOver) return earlier; // with a code in the address, it is the same person

  const question = isOver
    ? message(["A session has already been finished in this browser."], ["Show its last page again", "Start a new session"])
    : message(["An earlier session in this browser was not finished."], ["Go on with it", "Start a new session"]);
  const { response } = yield question;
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
    jsPsych.abortExperiment(paragraphs(["The task is now open in another tab. Please close this one."]));
  };
}

// Returns the screen's `width` in device pixels, and its `pixelsPerCm`.
async function* measureScreen(session) {
  // The width that the experimenter has stated is that of the first screen. Any other screen is measured.
  const { width } = windowSize();
  session.firstScreen ??= { width };
  if (settings.screen_cm && isOnScreen(session.firstScreen)) return { width, pixelsPerCm: width / settings.screen_cm };
  return yield* measureByCard();
}

async function* measureByCard() {
  let complaints = [];
  while (true) {
    const card = yield {
      type: jsPsychVirtualChinrest,
      blindspot_reps: 0,
      item_init_size: CARD_START_PX,
      adjustment_prompt: paragraphs([
        ...complaints,
        "Hold a bank card, or any card of that size, against the screen. " +
          "Drag the red corner until the box is as wide as the card.",
        "If you have no card, use a ruler: the box must be 8.6 cm (3.4 inches) wide.",
      ]),
      adjustment_button_prompt: "The box has the right size",
      on_load: focusButton,
    };
    const { width } = windowSize();
    const pixelsPerCm = (devicePixelRatio * card.item_width_px) / (card.item_width_mm / 10);
    const screenCm = width / pixelsPerCm;
    const isPlausible = screenCm > NARROWEST_SCREEN_CM && screenCm < WIDEST_SCREEN_CM;
    if (card.item_width_px !== CARD_START_PX && isPlausible) return { width, pixelsPerCm };
    complaints = ["That cannot be the size of a card. Please try once more."];
  }
}

// Returns once the page fills a measured screen on which these trials fit. Its result says whether anything had to be
// put right for that.
async function* getReady(session, trials) {
  const fits = (trial) => task.layout(trial, new Geometry(session.screen), windowSize()).fits;
  let wasHeldUp = false;
  while (true) {
    if (!isInFullView()) {
      yield fullScreen(["The task is paused. It runs only while this page is in front and fills the screen."]);
    } else if (!isOnScreen(session.screen)) {
      const screen = yield* measureScreen(session);
      if (isInFullView()) session.screen = screen;
      session.store();
    } else if (!trials.every(fits)) {
      const texts = [
        "The pictures do not fit on this screen.",
        "If the page is zoomed in, press Ctrl and 0 (on a Mac, Command and 0). Otherwise please use a computer with " +
          "a larger screen, or tell the researcher that you cannot take part.",
      ];
      const { response } = yield message(texts, ["Try again", "Measure the screen again"]);
      if (response === 1) session.screen = null;
    } else {
      return wasHeldUp;
    }
    wasHeldUp = true;
  }
}

// Returns the session's `trials`, and the `runs` that divide them. script.py describes those.
async function* loadList(session) {
  session.list ??= await chooseList(session);
  session.store();
  let list = null;
  while (!list) {
    try {
      list = await loadData(`draws/${session.list}`);
    } catch {
      yield message([CONNECTION_LOST], ["Try again"]);
    }
  }
  if (task.shufflesTrials) {
    // The order follows from the session's id, so it is the same after a reload.
    jsPsych.randomization.setSeed(session.id);
    list.trials = jsPsych.randomization.shuffle(list.trials);
  }
  return list;
}

async function* loadPictures(trials) {
  const paths = [...new Set(trials.flatMap((trial) => trial.images))];
  while (true) {
    const { success } = yield task.preload(paths);
    if (success) return;
    yield message([CONNECTION_LOST], ["Try again"]);
  }
}

function scoreAfter(run, session) {
  const scores = session.scores.slice(run.score_from, run.stop);
  const nRight = scores.filter((isRight) => isRight).length;
  const percent = Math.round((100 * nRight) / scores.length);
  const when = run.is_practice ? "In that practice" : "So far";
  return `${when}, ${percent} % of your answers were right.`;
}

function textBefore(run, previousRun, trials, session) {
  const [heading, ...reminders] = run.text;
  const nDone = session.lines.length;
  // The session may have been left in the middle of this run.
  if (nDone > run.start) return [`You have done ${nDone} of ${trials.length} trials in all.`, ...reminders];
  if (previousRun && settings.is_scored) return [scoreAfter(previousRun, session), heading, ...reminders];
  return [heading, ...reminders];
}

// Returns one row of the data file. `result` is what jsPsych has recorded of the trial.
function rowOf(result, { session, run, trial, geometry, device }) {
  const firstColumns = {
    task: settings.task,
    experiment: settings.experiment,
    participant: session.participant ?? session.id,
    session: session.id,
    list: session.list,
    trial: trial.trial,
    practice: run.is_practice ? 1 : 0,
  };
  if (run.block !== null) firstColumns.block = run.block;
  return {
    ...firstColumns,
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
    const needsTimeToFixate = task.hasFixation && (isAfterText || wasHeldUp);
    const context = {
      durationMs: run.duration_ms,
      pauseMs: needsTimeToFixate ? settings.after_break_ms : settings.pause_ms,
      isPractice: run.is_practice,
      progress: `${session.lines.length + 1} of ${trials.length}`,
    };
    const geometry = new Geometry(session.screen);
    session.showings += 1;
    session.store();
    const result = yield { type: TaskPlugin, getTrial: () => ({ trial, context, geometry, frameHz: device.vsync_rate }) };

    const { columns } = result;
    if (!columns) {
      sendNewAnswers(session);
      yield fullScreen([
        "The task is paused, because its window changed or was left.",
        "The last trial will be shown again.",
      ]);
      isAfterText = true;
      continue;
    }
    const row = rowOf(result, { session, run, trial, geometry, device });
    session.add(row, { isRight: columns.response === trial.right });
    if (host?.takesEachTrial) sendNewAnswers(session);

    isAfterText = false;
    if (columns.response === null) {
      // The next trial waits for a key. So a late answer cannot count for it, nor can an absent observer miss it.
      yield message([settings.too_slow, settings.keys]);
      isAfterText = true;
    }
  }
}

function welcomeText(session) {
  const texts = session.lines.length
    ? ["Welcome back. Your answers were kept, and the task goes on where you stopped."]
    : ["Welcome.", settings.overview];
  const canStore = session.store();
  if (canStore) {
    texts.push("If the page closes by mistake, open the same link in this browser to go on.");
  } else {
    texts.push(
      "This browser does not let the task keep your place. Please do not close or reload this page before the end.",
    );
  }
  return [...texts, "The task will now fill the screen. Press Enter, or click the button."];
}

async function* doTask(session, device) {
  yield fullScreen(welcomeText(session));
  // The screen is measured before a list is taken, so that an observer who gives up there does not use one up.
  yield* getReady(session, []);
  const { runs, trials } = yield* loadList(session);
  yield* getReady(session, trials);
  yield message(settings.instructions, ["Continue"], task.illustration);

  let previousRun = null;
  for (const run of runs) {
    if (session.lines.length < run.stop) {
      sendNewAnswers(session);
      yield* loadPictures(trials.slice(session.lines.length, run.stop));
      yield message(textBefore(run, previousRun, trials, session), ["Start"]);
      yield* doRun(session, trials, run, device);
    }
    previousRun = run;
  }
}

async function* doSession(device) {
  const session = yield* openSession();
  giveWayToOtherTabs(session);
  guardAgainstLeaving(session);
  if (!session.isFinished) yield* doTask(session, device);
  return session;
}

// Runs the browser check, and then each trial that `doSession` yields. Returns the session if it has reached its end.
// jsPsych lets a timeline grow while it runs, so each trial adds the next one as it finishes.
async function runTimeline() {
  const timeline = [{ ...browserCheck, on_finish: afterBrowserCheck }];
  let steps = null;
  let finishedSession = null;

  async function afterBrowserCheck(device) {
    if (whyUnsuitable(device)) return;
    steps = doSession(device);
    await addNextTrial();
  }

  async function addNextTrial(dataOfLastTrial) {
    if (isInOtherTab) return;
    const { done, value } = await steps.next(dataOfLastTrial);
    if (done) finishedSession = value;
    else timeline.push({ ...value, on_finish: addNextTrial });
  }

  await jsPsych.run(timeline);
  return finishedSession;
}

async function start() {
  document.body.style.background = `rgb(${settings.background}, ${settings.background}, ${settings.background})`;
  document.body.style.color = settings.ink;
  document.body.style.setProperty("--ink", settings.ink);
  document.getElementById("loading").remove();
  try {
    const session = await runTimeline();
    if (session) await finish(session);
  } catch (error) {
    const texts = ["Something went wrong. Please reload the page to go on.", String(error)];
    showScreen("failed", texts, { Reload: () => location.reload() });
    throw error;
  }
}

if (settings.host === "jatos") jatos.onLoad(start);
else start();
