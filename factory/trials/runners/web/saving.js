// Sends answers while the task runs, and sees at its end that they are safe.
const PAUSES_BEFORE_ATTEMPTS_MS = [0, 1000, 3000];
let sending = null; // the request that is under way

async function trySending(session, { isWhole }) {
  try {
    const count = await host.send(session, { isWhole });
    if (!Number.isInteger(count)) throw new Error("the reply does not say what was saved");
    session.confirmedLines = count;
    session.isSaved = isWhole && count === session.lines.length;
    session.store();
  } catch (error) {
    console.warn("The answers are not saved yet:", error);
  }
}

// Starts a request, and does not wait for it. Lines that fail to arrive go along with the next attempt.
function sendNewAnswers(session) {
  if (!host || sending || isInOtherTab) return;
  if (session.isFinished || session.confirmedLines === session.lines.length) return;
  sending = trySending(session, { isWhole: false }).finally(() => {
    sending = null;
  });
}

function guardAgainstLeaving(session) {
  document.addEventListener("visibilitychange", () => sendNewAnswers(session));
  addEventListener("beforeunload", (event) => {
    sendNewAnswers(session);
    const isSafe = isInOtherTab || (session.isFinished && (session.isSaved || session.isDownloaded));
    if (session.lines.length && !isSafe) event.preventDefault(); // the browser then asks before it leaves
  });
}

function leave() {
  if (host?.leave) host.leave();
  else location.assign(settings.completion_url);
}

async function finish(session) {
  session.isFinished = true;
  session.store();
  if (document.fullscreenElement) await document.exitFullscreen();

  if (host && !session.isSaved) {
    const texts = [
      "That was the last trial. Your answers are being saved.",
      "Please keep this page open. It can take a minute.",
    ];
    showScreen("saving", texts, { "Download a copy meanwhile": () => session.download() });
    await sending;
    for (const pause of PAUSES_BEFORE_ATTEMPTS_MS) {
      await wait(pause);
      await trySending(session, { isWhole: true });
      if (session.isSaved) break;
    }
  }
  if (session.isSaved) await showSaved();
  else showFile(session);
}

async function showSaved() {
  const thanks = "Your answers are saved. Thank you.";
  if (!settings.completion_url && !host.leave) {
    const wayBack = addressParameter("PROLIFIC_PID") ? ", and go back to Prolific" : "";
    showScreen("end", [thanks, `You can now close this page${wayBack}.`]);
    return;
  }
  const texts = [thanks, "In a moment you will be taken on, to complete the study."];
  showScreen("end", texts, { "Complete the study now": leave });
  await wait(2000);
  leave();
}

// The answers are not on any host, so the observer must pass them on as a file.
function showFile(session) {
  if (!session.isDownloaded) session.download();
  const file = `Your answers are in the file ${session.filename}, which is now among your downloads.`;
  const route = addressParameter("PROLIFIC_PID") ? ", whom you can reach by a message on Prolific" : "";
  let texts = [`That was all. Thank you. ${file}`, `Please give it to the researcher${route}.`];
  const actions = {};
  if (host) {
    texts = [
      `The server has not confirmed that your answers are saved. ${file}`,
      `Please check your connection and try again. If that does not help, send the file to the researcher${route}.`,
    ];
    actions["Try again"] = () => finish(session);
  }
  actions["Download the file again"] = () => session.download();
  // The host may be out of reach, so this button does not use its `leave`.
  if (settings.completion_url) actions["Complete the study"] = () => location.assign(settings.completion_url);
  showScreen("end", texts, actions);
}
