// What marked incidents and rows can become: a mute file, a CSV, or a command. Each has `text`, `advice` and a `title`.

const LARGEST_MUTE_FILE = 2 ** 20;

const sqlName = (name) => `"${name.replaceAll('"', '""')}"`;
const sqlText = (text) => `'${text.replaceAll("'", "''")}'`;

/** The SQL that a cell meets, or null if the page does not hold it exactly. */
function cellCondition(column, cell) {
  const name = sqlName(column.name);
  if (cell === null) return column.type === "time" ? null : `${name} IS NULL`;
  switch (column.type) {
    case "time": {
      const seconds = Date.parse(`${cell.length > 10 ? cell.replace(" ", "T") : `${cell}T00:00`}Z`) / 1000;
      return `${name} >= '${timeText(seconds)}' AND ${name} < '${timeText(seconds + 1)}'`;
    }
    case "number":
      return `${name} = ${Number.isFinite(Number(cell)) ? cell : `CAST('${cell}' AS DOUBLE)`}`;
    case "boolean":
      return `${name} = ${cell.toUpperCase()}`;
    case "text":
      return [...cell].length > data.longestCell ? null : `${name} = ${sqlText(cell)}`;
    default:
      return null;
  }
}

/** A row is known by all its cells. Rows that are `alike` share just its parties and the values that it breaks. */
function rowCondition(row, alike) {
  const broken = facts.breaches[row].map(([, feature]) => feature);
  const shared = data.columns.filter((column) => column.role === "party" || broken.includes(column.name));
  // Without its odd value, such as a day's count that the page does not list, a whole card or host would be muted.
  const hasOddValue = shared.some((column) => column.name === broken[0] && cellCondition(column, column.cells[row]));
  const tested = alike && hasOddValue ? shared : data.columns;
  return tested
    .map((column) => cellCondition(column, column.cells[row]))
    .filter(Boolean)
    .join(" AND ");
}

/** Between three apostrophes, SQL stays easy to edit. Other text gets JSON's escapes, and one for the character DEL. */
function tomlText(text) {
  if (text.includes('"') && !/''|\p{Cc}/u.test(text)) return `'''${text}'''`;
  return JSON.stringify(text).replaceAll("\x7f", escaped);
}

function muteFile({ incidents, rows }, { note, until, alike }) {
  const notes = new Map(); // by condition, so that rows which are alike make one entry
  for (const incident of incidents) notes.set(incident.where, incident.summary);
  for (const row of rows) notes.set(rowCondition(row, alike), facts.reason[row] ?? `row ${facts.number[row]}`);
  const isIncomplete = notes.delete("");
  const entries = [...notes].map(([where, ownNote]) => {
    const lines = ["[[mute]]", `where = ${tomlText(where)}`, `note = ${tomlText(note.toWellFormed() || ownNote)}`];
    return [...lines, ...(until ? [`until = ${until}`] : []), ""].join("\n");
  });
  const text = entries.join("\n");
  let advice = "Give this file to --mute, or add its entries to yours. Every row that meets a condition is muted.";
  if (isIncomplete) advice += " Some marks are left out, as this page may not show their conditions: see triage -o.";
  if (new Blob([text]).size > LARGEST_MUTE_FILE) advice = "This is more than a mute file may hold. Mark fewer rows.";
  return { title: "Mute file", advice, text, file: "mute.toml" };
}

/** A spreadsheet would run text that starts like a formula, so an apostrophe goes before it. */
function csvCell(cell, isNumber = false) {
  if (cell === null) return "";
  const text = !isNumber && /^\s*[=+\-@＝＋－＠]|^[\t\r]/.test(cell) ? `'${cell}` : cell;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csvFile({ incidents, rows }) {
  const marked = new Set(rows);
  const isIn = (incident) => (row) => facts.incidents[row].includes(incident.number);
  const written = everyRow.filter((row) => marked.has(row) || incidents.some((incident) => isIn(incident)(row)));
  const ours = new Set(columns.filter((column) => column.isOurs).map((column) => column.name));
  const nameOf = ({ name, isOurs }) => (!isOurs && ours.has(name.toLowerCase()) ? `input_${name}` : name);
  const lines = [
    columns.map((column) => csvCell(nameOf(column))),
    ...written.map((row) => columns.map((column) => csvCell(column.cells[row], column.type === "number"))),
  ];
  const isWhole = incidents.every((incident) => everyRow.filter(isIn(incident)).length === incident.rows);
  const rest = isWhole ? "" : " The marked incidents have more rows than this page lists: the command writes them all.";
  return {
    title: "CSV",
    advice: `${counted(written.length, "row")}, with the columns that this page holds.${rest}`,
    text: lines.map((cells) => `${cells.join(",")}\r\n`).join(""),
    file: "marked.csv",
  };
}

/** The start of the command came quoted for a shell, and only numbers are added to it. */
function commandText({ incidents, rows }) {
  const incidentNumbers = incidents.map((incident) => incident.number);
  const rowNumbers = rows.map((row) => facts.number[row]);
  const outcome = "It writes every marked row to marked.csv, with all its columns.";
  if (data.command === null) {
    const chosen = `incidents=[${incidentNumbers.join(", ")}], rows=[${rowNumbers.join(", ")}]`;
    const text = `triage.write_rows("marked.csv", ${chosen})`;
    return {
      title: "Python",
      advice: `Run this after triage = model.triage(rows), on the same rows. ${outcome}`,
      text,
    };
  }
  const options = [
    ...incidentNumbers.map((number) => `--incident ${number}`),
    ...rowNumbers.map((number) => `--row ${number}`),
  ];
  const place = data.command
    ? "Run this in the folder where the page was made."
    : "Add this to the command that made the page.";
  return {
    title: "Command",
    advice: `${place} ${outcome}`,
    text: [data.command, "--rows marked.csv", ...options].join(" ").trim(),
  };
}
