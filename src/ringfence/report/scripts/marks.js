// Which incidents and rows are marked, the bar that says so, and the dialog that exports them.

const markedIncidents = new Set();
const markedRows = new Set();
const EXPORTS = { mute: muteFile, csv: csvFile, command: commandText };
let exportKind;
let exported;

function setMark(marks, item, isMarked) {
  if (isMarked) marks.add(item);
  else marks.delete(item);
}

function showMarks() {
  for (const box of all("[data-mark]")) box.checked = markedIncidents.has(Number(box.dataset.mark));
  for (const box of all("[data-row]")) box.checked = markedRows.has(Number(box.dataset.row));
  const parts = [];
  if (markedIncidents.size) parts.push(counted(markedIncidents.size, "incident"));
  if (markedRows.size) parts.push(counted(markedRows.size, "row"));
  byId("marked").textContent = `${parts.join(" and ")} marked`;
  byId("marks").hidden = !parts.length;
}

function showExport() {
  const marked = {
    incidents: data.incidents.filter((incident) => markedIncidents.has(incident.number)),
    rows: everyRow.filter((row) => markedRows.has(row)),
  };
  const options = { note: byId("mute-note").value, until: byId("mute-until").value, alike: byId("mute-alike").checked };
  exported = EXPORTS[exportKind](marked, options);
  byId("export-title").textContent = exported.title;
  byId("export-advice").textContent = exported.advice;
  byId("export-text").value = exported.text;
  byId("export-save").hidden = !exported.file;
  byId("export-done").textContent = "";
  byId("mute-options").hidden = exportKind !== "mute";
  byId("mute-later").hidden = !marked.rows.length;
}

async function copyExport() {
  try {
    await navigator.clipboard.writeText(exported.text);
    byId("export-done").textContent = "Copied.";
  } catch {
    byId("export-text").select();
    byId("export-done").textContent = "The browser did not allow that. The text is selected for you to copy.";
  }
}

function saveExport() {
  const href = URL.createObjectURL(new Blob([exported.text], { type: "application/octet-stream" }));
  element("a", { href, download: exported.file }).click();
  byId("export-done").textContent = `Downloaded as ${exported.file}.`;
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.mark) setMark(markedIncidents, Number(target.dataset.mark), target.checked);
  if (target.dataset.row) setMark(markedRows, Number(target.dataset.row), target.checked);
  showMarks();
});

for (const button of all("[data-export]")) {
  button.addEventListener("click", () => {
    exportKind = button.dataset.export;
    showExport();
    byId("export").showModal();
  });
}

byId("unmark").addEventListener("click", () => {
  markedIncidents.clear();
  markedRows.clear();
  showMarks();
});
byId("mute-options").addEventListener("input", showExport);
byId("export-copy").addEventListener("click", copyExport);
byId("export-save").addEventListener("click", saveExport);
