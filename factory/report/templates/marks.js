// Keep and drop. The browser remembers the marks for all reports of one output, by id and image.
const STORED = `stimulus-factory ${data.key}`;
let marks = {};
try {
  marks = JSON.parse(localStorage.getItem(STORED)) ?? {};
} catch {} // some browsers give a page on disk no storage

const markOf = (row) => (marks[row.id]?.image_sha256 === row.image_sha256 ? marks[row.id].choice : "");

function setMarks(changed) {
  marks = changed;
  try {
    localStorage.setItem(STORED, JSON.stringify(marks));
  } catch {}
  draw();
}

function toggleMark(row, choice) {
  const { [row.id]: _, ...others } = marks, { id, source, variant, seed, image_sha256 } = row;
  setMarks(markOf(row) === choice ? others : { ...others, [id]: { id, choice, source, variant, seed, image_sha256 } });
}

function drawMarks() {
  for (const tile of document.querySelectorAll(".tile[data-id]")) tile.dataset.mark = markOf(rows.get(tile.dataset.id));
  const all = Object.values(marks), kept = all.filter((mark) => mark.choice === "keep").length;
  byId("marked").textContent = kept
    ? `pick --choice will take only the ${kept} marked ✓.`
    : all.length ? `pick --choice will take all but the ${all.length} marked ✕.` : "Mark stimuli ✓ to keep or ✕ to drop.";
  byId("save").disabled = byId("clear").disabled = !all.length;
}

byId("clear").onclick = () => confirm("Clear all marks?") && setMarks({});
byId("save").onclick = () => {
  const columns = ["id", "choice", "source", "variant", "seed", "image_sha256"];
  const cell = (value) => `"${String(value).replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = [columns, ...Object.values(marks).map((mark) => columns.map((name) => cell(mark[name])))];
  const file = new Blob([lines.join("\n") + "\n"], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "choice.csv" }).click();
};
