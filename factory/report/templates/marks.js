// Keep and drop. The browser stores the marks for all reports of one output: a stimulus's under its id, and a
// dropped source's under its name.
const STORAGE_KEY = `stimulus-factory ${data.key}`;
const WHOLE_SOURCE = "drop source";
const sourceKey = (source) => `source ${source}`;
const members = data.members && new Map(data.members.map(([id, source, image_sha256]) => [id, { id, source, image_sha256 }]));
const memberSources = new Set(data.members?.map(([, source]) => source));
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

// A mark is on one image. It says nothing of a stimulus that has been made anew since.
function markOf(row) {
  if (isSourceDropped(row.source)) return "drop";
  const mark = marks[row.id];
  return mark && mark.image_sha256 === row.image_sha256 ? mark.choice : "";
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

// Where the target is too large for the page to know it all, `pick` has the last word.
function isCurrent(mark) {
  if (mark.choice === WHOLE_SOURCE) return !members || memberSources.has(mark.source);
  const known = (members ?? rows).get(mark.id);
  return known ? known.image_sha256 === mark.image_sha256 : !members;
}

// The one place that decides both what the page says and what the file holds.
function currentChoice() {
  const all = Object.values(marks);
  const current = all.filter(isCurrent);
  // A dropped source overrules the marks of its stimuli, which come back if it is restored.
  const lines = current.filter((mark) => mark.choice === WHOLE_SOURCE || !isSourceDropped(mark.source));
  const kept = lines.filter((mark) => mark.choice === "keep");
  const outdated = all.length - current.length;
  if (!lines.length) return { lines, outdated, sentence: "Mark stimuli ✓ to keep or ✕ to drop." };
  if (kept.length) {
    const elsewhere = kept.filter((mark) => !rows.has(mark.id)).length;
    const aside = elsewhere ? ` That includes ${elsewhere} marked in other reports of ${data.name}.` : "";
    return { lines, outdated, sentence: `pick --choice will take only the ${counted(kept.length, "stimulus", "stimuli")} marked ✓.${aside}` };
  }

  const sources = lines.filter((mark) => mark.choice === WHOLE_SOURCE).length;
  const dropped = [
    lines.length > sources && counted(lines.length - sources, "stimulus", "stimuli"),
    sources && counted(sources, "whole source"),
  ].filter(Boolean).join(" and ");
  const scope = data.where ? " The --where of this report does not limit that." : "";
  if (!members) return { lines, outdated, sentence: `pick --choice will take all of ${data.name} but the ${dropped} marked ✕.${scope}` };

  const rest = [...members.values()].filter((member) => !markOf(member));
  const share = `${rest.length.toLocaleString("en")} of the ${counted(members.size, "stimulus", "stimuli")} in ${data.name}`;
  const sentence = `pick --choice will take ${share}: all but the ${dropped} marked ✕.${scope}`;
  // To `pick`, "all but these" would mean the whole output, so the rest of a set are named one by one.
  const named = data.is_set ? rest.map((member) => ({ ...member, ...rows.get(member.id), choice: "keep" })) : [];
  return { lines: [...lines, ...named], outdated, sentence, takesNone: !rest.length };
}

function drawMarks() {
  for (const tile of document.querySelectorAll(".tile[data-id]")) {
    const row = rows.get(tile.dataset.id);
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

  const { lines, outdated, sentence, takesNone } = currentChoice();
  const leftOut = outdated ? ` Left out: ${counted(outdated, "mark")} on what has left ${data.name} or has been made anew.` : "";
  byId("marked").textContent = sentence + leftOut;
  byId("save").disabled = !lines.length || Boolean(takesNone);
  byId("clear").disabled = !Object.keys(marks).length;
  for (const warning of document.querySelectorAll(".no-storage")) warning.hidden = canStore;
}

function saveChoice() {
  const columns = ["id", "choice", "source", "variant", "seed", "image_sha256"];
  // A spreadsheet would run text that starts like a formula.
  const cell = (value) => `"${String(value ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = [columns, ...currentChoice().lines.map((mark) => columns.map((name) => cell(mark[name])))];
  const file = new Blob([lines.join("\n") + "\n"], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "choice.csv" }).click();
  hasUnsavedMarks = false;
}

byId("save").onclick = saveChoice;
byId("clear").onclick = () => {
  const question = `Clear ${counted(Object.keys(marks).length, "mark")}, in all reports of ${data.name}?`;
  if (confirm(question)) changeMarks(() => (marks = {}));
};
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
