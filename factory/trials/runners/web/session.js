// One observer's answers. The browser stores them after each trial, so that a session can go on after any mishap.
const STORAGE_PREFIX = `stimulus-factory session ${settings.experiment} `;
let isInOtherTab = false; // the session has moved there, and this page must leave it alone

function storedSessions() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX));
    const sessions = keys.map((key) => Object.assign(new Session(), JSON.parse(localStorage.getItem(key))));
    return sessions.sort((a, b) => a.startedAt - b.startedAt);
  } catch {
    return []; // the browser gives this page no storage
  }
}

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run text that starts like a formula. Each row must also stay on one line.
  const text = value.replace(/[\r\n\t]/g, " ").replace(/^(?=\s*[=+\-@])/, "'");
  const needsQuotes = /[",;]/.test(text);
  return needsQuotes ? `"${text.replaceAll('"', '""')}"` : text;
}

class Session {
  id = "s" + jsPsych.randomization.randomID(12);
  startedAt = Date.now();
  participant = null; // as the address gave it
  askedList = null; // as the address gave it
  list = null;
  screen = null; // its `width` in device pixels, and its `pixelsPerCm`
  firstScreen = null; // the `width` of the screen on which the session began
  heading = ""; // the first line of the data file
  lines = []; // of the data file, one for each trial that is done
  scores = []; // for each trial that is done, whether its response was right
  showings = 0; // how often the next trial has been begun
  confirmedLines = 0; // how many of the lines the host has confirmed
  isFinished = false;
  isSaved = false; // whether the host has confirmed the whole file
  isDownloaded = false;

  get key() {
    return STORAGE_PREFIX + this.id;
  }

  get filename() {
    return `${settings.task}_${this.id}.csv`;
  }

  csv(from = 0) {
    return [this.heading, ...this.lines.slice(from)].join("\n") + "\n";
  }

  add(row, { isRight }) {
    this.heading = Object.keys(row).join(",");
    this.lines.push(Object.values(row).map(csvCell).join(","));
    this.scores.push(isRight);
    this.showings = 0;
    this.isDownloaded = false;
    this.store();
  }

  // Returns whether it worked. If the storage is full, the oldest sessions that are safe elsewhere make room.
  store() {
    if (isInOtherTab) return true;
    if (this.tryToStore()) return true;
    for (const other of storedSessions()) {
      const isSafeElsewhere = other.isSaved || other.isDownloaded;
      if (other.id === this.id || !isSafeElsewhere) continue;
      localStorage.removeItem(other.key);
      if (this.tryToStore()) return true;
    }
    return false;
  }

  tryToStore() {
    try {
      localStorage.setItem(this.key, JSON.stringify(this));
      return true;
    } catch {
      return false;
    }
  }

  download() {
    const file = new Blob([this.csv()], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(file), download: this.filename }).click();
    this.isDownloaded = true;
    this.store();
  }
}
