// Keep and drop. The browser stores the marks for all reports of one output: a stimulus's under its id, and a
// dropped source's under its name.
const STORAGE_KEY = `stimulus-factory ${data.key}`;
const WHOLE_SOURCE = "drop source";
const sourceKey = (source) => `source ${source}`;

// The members are all stimuli of the target, also those that the page does not show. A very large target has no list.
const knowsMembers = data.members !== null;
const members = (data.members ?? []).map(([id, source, image_sha256]) => ({ id, source, image_sha256 }));
const membersById = new Map(members.map((member) => [member.id, member]));
const memberSources = new Set(members.map((member) => member.source));

let marks = {};
let canStore = true;
let hasUnsavedMarks = false;

// Another tab may have changed the marks, so each change starts from what is stored.
function readMarks() {
  if (!canStore) return;
  try {
    marks = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? {};
  } catch {
    canStore = false;
  }
}

function changeMarks(change) {
  readMarks();
  change();
  hasUnsavedMarks = Object.keys(marks).length > 0;
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(marks));
  } catch {
    canStore = false;
  }
  draw();
}

const isSourceDropped = (source) => sourceKey(source) in marks;

// Returns "keep", "drop" or null. A mark is on one image, and does not hold if the stimulus has been made anew since.
function markOf(row) {
  if (isSourceDropped(row.source)) return "drop";
  const mark = marks[row.id];
  if (mark && mark.image_sha256 === row.image_sha256) return mark.choice;
  return null;
}

function toggleMark(row, choice) {
  if (isSourceDropped(row.source)) return;
  const isOn = markOf(row) === choice;
  const { id, source, variant, seed, image_sha256 } = row;
  changeMarks(() => {
    if (isOn) delete marks[id];
    else marks[id] = { id, choice, source, variant, seed, image_sha256 };
  });
}

function toggleSource(source) {
  const isOn = isSourceDropped(source);
  changeMarks(() => {
    if (isOn) delete marks[sourceKey(source)];
    else marks[sourceKey(source)] = { choice: WHOLE_SOURCE, source };
  });
}

// Says whether a mark is on something that the target still has. Where the page cannot know, `pick` decides.
function isCurrent(mark) {
  if (mark.choice === WHOLE_SOURCE) return !knowsMembers || memberSources.has(mark.source);
  const stimulus = knowsMembers ? membersById.get(mark.id) : rowsById.get(mark.id);
  if (stimulus) return stimulus.image_sha256 === mark.image_sha256;
  return !knowsMembers;
}

// Returns the `lines` of choice.csv, and the `sentence` that says what `pick` will then take. Both come from here, so
// that they cannot disagree. There are no lines if `pick` would have nothing to take.
function currentChoice() {
  // A dropped source overrules the marks of its stimuli, which come back if it is restored.
  const isOverruled = (mark) => mark.choice !== WHOLE_SOURCE && isSourceDropped(mark.source);
  const lines = Object.values(marks).filter((mark) => isCurrent(mark) && !isOverruled(mark));
  if (!lines.length) return { lines, sentence: "Mark stimuli ✓ to keep or ✕ to drop." };
  if (lines.some((mark) => mark.choice === "keep")) return choiceOfKept(lines);
  return choiceOfAllButDropped(lines);
}

function choiceOfKept(lines) {
  const kept = lines.filter((mark) => mark.choice === "keep");
  let sentence = `pick --choice will take only the ${countedStimuli(kept.length)} marked ✓.`;
  const nElsewhere = kept.filter((mark) => !rowsById.has(mark.id)).length;
  if (nElsewhere) sentence += ` That includes ${nElsewhere} marked in other reports of ${data.name}.`;
  return { lines, sentence };
}

function choiceOfAllButDropped(lines) {
  const nSources = lines.filter((mark) => mark.choice === WHOLE_SOURCE).length;
  const nStimuli = lines.length - nSources;
  const dropped = [];
  if (nStimuli) dropped.push(countedStimuli(nStimuli));
  if (nSources) dropped.push(counted(nSources, "whole source"));
  let exceptions = `but the ${dropped.join(" and ")} marked ✕.`;
  if (data.where) exceptions += " The --where of this report does not limit that.";
  if (!knowsMembers) return { lines, sentence: `pick --choice will take all of ${data.name} ${exceptions}` };

  const rest = members.filter((member) => !markOf(member));
  const share = `${withCommas(rest.length)} of the ${countedStimuli(members.length)} in ${data.name}`;
  const sentence = `pick --choice will take ${share}: all ${exceptions}`;
  if (!rest.length) return { lines: [], sentence };
  if (!data.is_set) return { lines, sentence };

  // `pick` reads the output, where "all but these" would mean more than this set. So the rest are named one by one.
  const kept = rest.map((member) => ({ ...member, ...rowsById.get(member.id), choice: "keep" }));
  return { lines: [...lines, ...kept], sentence };
}

function drawMarks() {
  for (const tile of document.querySelectorAll(".tile[data-id]")) {
    const row = rowsById.get(tile.dataset.id);
    tile.dataset.mark = markOf(row);
    for (const button of tile.querySelectorAll(".keep, .drop")) {
      button.ariaPressed = button.className === markOf(row);
      button.disabled = isSourceDropped(row.source);
    }
  }
  for (const button of document.querySelectorAll(".drop-source")) {
    const isDropped = isSourceDropped(button.dataset.source);
    button.textContent = isDropped ? "Restore source" : "✕ Whole source";
    button.ariaPressed = isDropped;
  }

  const choice = currentChoice();
  const nOutdated = Object.values(marks).filter((mark) => !isCurrent(mark)).length;
  let summary = choice.sentence;
  if (nOutdated) summary += ` Left out: ${counted(nOutdated, "mark")} on what has left ${data.name} or has been made anew.`;
  byId("marked").textContent = summary;
  byId("save").disabled = !choice.lines.length;
  byId("clear").disabled = !Object.keys(marks).length;
  for (const warning of document.querySelectorAll(".no-storage")) warning.hidden = canStore;
}

// An apostrophe goes before text that a spreadsheet would run as a formula.
function csvCell(value) {
  const text = String(value ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}

function saveChoice() {
  const columns = ["id", "choice", "source", "variant", "seed", "image_sha256"];
  const lines = [columns.join(",")];
  for (const mark of currentChoice().lines) lines.push(columns.map((column) => csvCell(mark[column])).join(","));
  const file = new Blob([lines.join("\n") + "\n"], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "choice.csv" }).click();
  hasUnsavedMarks = false;
}

byId("save").onclick = saveChoice;
byId("clear").onclick = () => {
  const question = `Clear ${counted(Object.keys(marks).length, "mark")}, in all reports of ${data.name}?`;
  if (confirm(question)) {
    changeMarks(() => {
      marks = {};
    });
  }
};
// Another tab may have changed the marks, also while this page was in the browser's history.
for (const type of ["storage", "pageshow"]) {
  addEventListener(type, () => {
    readMarks();
    draw();
  });
}
addEventListener("beforeunload", (event) => {
  if (!canStore && hasUnsavedMarks) event.preventDefault(); // the browser then asks before it leaves
});
readMarks();
