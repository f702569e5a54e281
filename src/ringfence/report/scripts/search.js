// The listed rows, and which of them a search, a column's filter or a scope selects. A row is its index in the lists.

const { facts } = data;
const everyRow = [...facts.number.keys()];
const isAlert = (row) => facts.severity[row] !== null;

/** A column of our own, such as the verdict. Like the input's, it has a cell of text or null for each row. */
function ownColumn(name, type, values) {
  return {
    name,
    type,
    isOurs: true,
    cells: values.map((value) => (value === null || value === "" ? null : `${value}`)),
  };
}

const isIdentity = (column) => column.role !== null;
const hasCells = (column) => column.cells.some((cell) => cell !== null);
const hasOneFile = new Set(facts.file).size === 1;

const columns = [
  ownColumn("row", "number", facts.number),
  ownColumn(
    "incident",
    "text",
    facts.incidents.map((numbers) => numbers.join(" ")),
  ),
  ownColumn("verdict", "text", facts.verdict),
  ownColumn("severity", "number", facts.severity),
  ownColumn("label", "text", facts.label),
  ...data.columns.filter((column) => isIdentity(column) && column.role !== "id"),
  ownColumn("reason", "text", facts.reason),
  ownColumn("file", "text", facts.file),
  ownColumn("row in file", "number", hasOneFile ? [] : facts.line),
  ...data.columns.filter((column) => !isIdentity(column)),
  ...data.columns.filter((column) => column.role === "id"),
].filter((column) => !column.isOurs || hasCells(column));

function asNumber(cell) {
  return cell === null || cell.trim() === "" ? NaN : Number(cell.replace(/^(-?)inf$/, "$1Infinity"));
}

const collator = new Intl.Collator("en", { numeric: true });

/** Below zero if cell `a` comes before cell `b`. Long ids that round to one number are told apart as text. */
function compareCells(column, a, b) {
  if (column.type !== "number") return collator.compare(a, b);
  return asNumber(a) - asNumber(b) || (asNumber(a) > 2 ** 53 ? collator.compare(a, b) : 0);
}

const isMissing = (column, cell) => cell === null || (column.type === "number" && Number.isNaN(asNumber(cell)));

/** Missing cells come last, whichever way the rest go. */
function sorted(rows, column, isDescending) {
  const missing = rows.filter((row) => isMissing(column, column.cells[row]));
  const present = rows.filter((row) => !isMissing(column, column.cells[row]));
  present.sort((a, b) => (isDescending ? -1 : 1) * compareCells(column, column.cells[a], column.cells[b]));
  return [...present, ...missing];
}

/** A number must match whole, so that 10.0.0.1 does not find 10.0.0.15, nor 22 find 8022 or 0.22. */
function patternOf(term) {
  const before = /^\d/.test(term) ? "(?<!\\d|\\d[.:])" : "";
  const after = /\d$/.test(term) ? "(?!\\d|\\.\\d)" : "";
  const literal = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(before + literal + after, "i");
}

/** All that a search looks at in a row. Of a reason, that is not the description of its rule, which other rows fit. */
function searchedText(row) {
  const cells = columns.filter((column) => !column.isOurs).map((column) => column.cells[row]);
  const reason = facts.reason[row]?.replace(/(rule \d+) \(.*\) allows /, "$1 allows ");
  const incidents = facts.incidents[row].map((number) => `incident ${number}`);
  const ours = [`row ${facts.number[row]}`, facts.verdict[row], facts.label[row], facts.file[row]];
  return [...cells, reason, ...incidents, ...ours].join("\n");
}

const searchedTexts = [];

/** A row must have every word. "rule 3" counts as one word, and so does anything in quotes. */
function searchTest(query) {
  const terms = [...query.matchAll(/"([^"]+)"|\b((?:rule|incident|row) +\d+\b)|(\S+)/gi)];
  const patterns = terms.map(([, quoted, numbered, word]) => patternOf(quoted ?? numbered?.replace(/ +/, " ") ?? word));
  return (row) => patterns.every((pattern) => pattern.test((searchedTexts[row] ??= searchedText(row))));
}

const COMPARISONS = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/** A column's filter is a value to look for, or a comparison such as ">= 5". */
function filterTest(column, filter) {
  const [, operator, wanted] = filter.trim().match(/^([<>!]?=|[<>])?\s*(.*)$/s);
  const { cells } = column;
  if (!wanted) return () => true;
  if (!operator) {
    const pattern = patternOf(wanted);
    return (row) => pattern.test(cells[row] ?? "");
  }
  const value = column.type === "number" ? wanted.replaceAll(",", "") : wanted;
  if (isMissing(column, value)) return () => false;
  return (row) => !isMissing(column, cells[row]) && COMPARISONS[operator](compareCells(column, cells[row], value));
}

/** The rows of a choice in the menu: whether it `holds` a row, its `total` in the input, and what to call those. */
function scopeOf(option) {
  const [kind, text] = option.value.split(" ");
  const number = Number(text);
  switch (kind) {
    case "incident": {
      const holds = (row) => facts.incidents[row].includes(number);
      return { holds, total: data.incidents[number - 1].rows, noun: "rows of this incident" };
    }
    case "reason":
      return {
        holds: (row) => facts.group[row] === number,
        total: Number(option.dataset.rows),
        noun: "rows with this reason",
      };
    case "scattered":
      return { holds: (row) => !facts.incidents[row].length, total: data.scattered, noun: "scattered alerts" };
    case "all":
      return { holds: () => true, total: data.involved, noun: "such rows" };
    default:
      return { holds: isAlert, total: data.flagged, noun: "flagged rows" };
  }
}
