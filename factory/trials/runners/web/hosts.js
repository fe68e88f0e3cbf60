// The hosts to which data can go. Each has `send`, and may have the others:
//   send(session, { isWhole })  Sends the lines that the host lacks, or the whole file. It returns how many lines the
//                               host now has, and throws unless the host has confirmed that.
//   takesEachTrial              Whether the host adds to one file. The other hosts make a new file of each request, so
//                               they are sent data only at breaks.
//   nextTurn()                  Returns a number that rises by one for each observer, from 0. It decides their list.
//   leave()                     Ends the study.
const REPLY_MS = 20_000;
const KEEPALIVE_BYTES = 60_000; // only a request below 64 KiB may outlive its page

// A part's name follows from its rows, so a part that is sent twice is the same file.
function fileToSend(session, { isWhole }) {
  const count = session.lines.length;
  if (isWhole) return { name: session.filename, text: session.csv(), count };
  const name = session.filename.replace(".csv", `_rows${session.confirmedLines + 1}-${count}.csv`);
  return { name, text: session.csv(session.confirmedLines), count };
}

async function post(body, bytes, headers = {}) {
  const keepalive = bytes < KEEPALIVE_BYTES;
  const signal = AbortSignal.timeout(REPLY_MS);
  const reply = await fetch(settings.save_url, { method: "POST", body, headers, keepalive, signal, redirect: "error" });
  // Only 201 confirms a save. A sign-in page replies with 200, and so does a script that could not write.
  if (reply.status !== 201) throw new Error(`the server replied with ${reply.status}, and not with 201`);
  return reply;
}

function postJson(fields) {
  const body = new Blob([JSON.stringify(fields)]);
  return post(body, body.size, { "Content-Type": "application/json" });
}

const HOSTS = {
  php: {
    takesEachTrial: true,
    async nextTurn() {
      const reply = await postJson({ action: "next_turn" });
      return (await reply.json()).turn;
    },
    async send(session) {
      const from = session.confirmedLines;
      const reply = await postJson({ filename: session.filename, filedata: session.csv(from), rows_before: from });
      return (await reply.json()).rows;
    },
  },

  json: {
    async send(session, { isWhole }) {
      const { name, text, count } = fileToSend(session, { isWhole });
      await postJson({ filename: name, filedata: text });
      return count;
    },
  },

  form: {
    async send(session, { isWhole }) {
      const { name, text, count } = fileToSend(session, { isWhole });
      const file = new File([text], name, { type: "text/csv" });
      const body = new FormData();
      body.append("file", file);
      await post(body, file.size);
      return count;
    },
  },

  datapipe: {
    nextTurn: () => withTimeout(REPLY_MS, jsPsychPipe.getCondition(settings.datapipe_id)),
    async send(session, { isWhole }) {
      const { name, text, count } = fileToSend(session, { isWhole });
      const reply = await withTimeout(REPLY_MS, jsPsychPipe.saveData(settings.datapipe_id, name, text));
      const isStored = reply.message === "Success";
      const isQueued = reply.error === null; // DataPipe has it, and will pass it on later
      const wasStoredBefore = reply.error?.endsWith("FILE_EXISTS"); // only the first reply was lost
      if (!isStored && !isQueued && !wasStoredBefore) throw new Error(reply.message);
      return count;
    },
  },

  jatos: {
    takesEachTrial: true,
    linesInResult: 0, // JATOS starts a new result each time the page is loaded
    async nextTurn() {
      // JATOS refuses a change if another observer has made one meanwhile.
      for (let attempt = 0; attempt < 5; attempt++) {
        const turn = jatos.batchSession.get("next_turn") ?? 0;
        try {
          await withTimeout(REPLY_MS, jatos.batchSession.set("next_turn", turn + 1));
          return turn;
        } catch {
          await wait(100 + 400 * Math.random());
        }
      }
    },
    async send(session, { isWhole }) {
      const count = session.lines.length;
      const from = this.linesInResult;
      // If no confirmation comes, what has arrived is unknown, and so the next attempt replaces it all.
      this.linesInResult = 0;
      if (isWhole || from === 0) {
        await withTimeout(REPLY_MS, jatos.submitResultData(session.csv()));
      } else {
        const newLines = session.lines.slice(from).map((line) => line + "\n");
        await withTimeout(REPLY_MS, jatos.appendResultData(newLines.join("")));
      }
      this.linesInResult = count;
      return count;
    },
    leave() {
      if (settings.completion_url) jatos.endStudyAndRedirect(settings.completion_url);
      else jatos.endStudy();
    },
  },
};
const host = HOSTS[settings.host];

// Returns null for a parameter that is missing or empty.
function addressParameter(name) {
  if (settings.host === "jatos") return jatos.urlQueryParameters[name] || null;
  return new URLSearchParams(location.search).get(name) || null;
}

// Returns the list that the address asks for, or else the host's next one, or else the next one in this browser.
async function chooseList(session) {
  const listForTurn = (turn) => 1 + (turn % settings.lists);
  const asked = parseInt(session.askedList);
  if (asked > 0) return listForTurn(asked - 1);
  try {
    const turn = await host?.nextTurn?.();
    if (Number.isInteger(turn)) return listForTurn(turn);
  } catch (error) {
    console.warn("The host did not hand out a list:", error);
  }
  const previous = storedSessions().findLast((other) => other.list);
  if (previous) return listForTurn(previous.list);
  if (location.protocol === "file:") return 1;
  // Online, each observer is the first in a browser of their own, and would always get list 1.
  return listForTurn(Math.floor(Math.random() * settings.lists));
}
