// The places to which data can go. Each has some of these:
//   takesEachTrial  Whether it adds to one file. The others get a new file each time, and so are sent fewer.
//   nextTurn()      A number that rises by one for each observer, from 0, by which lists are handed out.
//   send(session, isWhole)  Sends the lines that it lacks, or the whole file. It returns how many lines the host
//                   is now known to have, and throws unless the host has confirmed that.
//   leave()         Ends the study.
const REPLY_MS = 20_000;
const KEEPALIVE_BYTES = 60_000; // only a request below 64 KiB may outlive its page

// A part's name follows from its rows, so a part that is sent twice is the same file.
function fileToSend(session, isWhole) {
  const count = session.lines.length;
  if (isWhole) return { name: session.filename, text: session.csv(), count };
  const name = session.filename.replace(".csv", `_rows${session.confirmed + 1}-${count}.csv`);
  return { name, text: session.csv(session.confirmed), count };
}

async function post(body, bytes, headers = {}) {
  const keepalive = bytes < KEEPALIVE_BYTES;
  const signal = AbortSignal.timeout(REPLY_MS);
  // A redirect leads to a sign-in page or the like. That replies with 200, and so does a script that could not write.
  const reply = await fetch(settings.save_url, { method: "POST", body, headers, keepalive, signal, redirect: "error" });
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
      const from = session.confirmed;
      const reply = await postJson({ filename: session.filename, filedata: session.csv(from), rows_before: from });
      return (await reply.json()).rows;
    },
  },

  json: {
    async send(session, isWhole) {
      const { name, text, count } = fileToSend(session, isWhole);
      await postJson({ filename: name, filedata: text });
      return count;
    },
  },

  form: {
    async send(session, isWhole) {
      const { name, text, count } = fileToSend(session, isWhole);
      const file = new File([text], name, { type: "text/csv" });
      const body = new FormData();
      body.append("file", file);
      await post(body, file.size);
      return count;
    },
  },

  datapipe: {
    nextTurn: () => within(REPLY_MS, jsPsychPipe.getCondition(settings.datapipe_id)),
    async send(session, isWhole) {
      const { name, text, count } = fileToSend(session, isWhole);
      const reply = await within(REPLY_MS, jsPsychPipe.saveData(settings.datapipe_id, name, text));
      const isStored = reply.message === "Success";
      const isQueued = reply.error === null; // DataPipe has it, and will pass it on later
      const wasStoredBefore = reply.error?.endsWith("FILE_EXISTS"); // only the first reply was lost
      if (!isStored && !isQueued && !wasStoredBefore) throw new Error(reply.message);
      return count;
    },
  },

  jatos: {
    takesEachTrial: true,
    appended: 0, // JATOS starts a new result each time the page is loaded
    async nextTurn() {
      // JATOS refuses a change if another observer has made one meanwhile.
      for (let attempt = 0; attempt < 5; attempt++) {
        const turn = jatos.batchSession.get("next_turn") ?? 0;
        try {
          await within(REPLY_MS, jatos.batchSession.set("next_turn", turn + 1));
          return turn;
        } catch {
          await wait(100 + 400 * Math.random());
        }
      }
    },
    async send(session, isWhole) {
      const count = session.lines.length;
      const from = this.appended;
      // If no confirmation comes, what has arrived is unknown, and so the next attempt replaces it all.
      this.appended = 0;
      if (isWhole || from === 0) {
        await within(REPLY_MS, jatos.submitResultData(session.csv()));
      } else {
        await within(REPLY_MS, jatos.appendResultData(session.lines.slice(from).map((line) => line + "\n").join("")));
      }
      this.appended = count;
      return count;
    },
    leave() {
      if (settings.completion_url) jatos.endStudyAndRedirect(settings.completion_url);
      else jatos.endStudy();
    },
  },
};
const host = HOSTS[settings.host];

function addressParameter(name) {
  const value = settings.host === "jatos" ? jatos.urlQueryParameters[name] : new URLSearchParams(location.search).get(name);
  return value || null;
}

// The list that the address asks for, or else the host's next one, or else the next one in this browser.
async function chooseList(session) {
  const inRange = (turn) => 1 + (turn % settings.lists);
  const asked = parseInt(session.askedList);
  if (asked > 0) return inRange(asked - 1);
  try {
    const turn = await host?.nextTurn?.();
    if (Number.isInteger(turn)) return inRange(turn);
  } catch (error) {
    console.warn("The host did not hand out a list:", error);
  }
  const previous = storedSessions().findLast((other) => other.list);
  if (previous) return inRange(previous.list);
  // Online, each observer is the first in a browser of their own.
  return location.protocol === "file:" ? 1 : inRange(Math.floor(Math.random() * settings.lists));
}
