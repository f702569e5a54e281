// The table of rows: its controls, its lines, and the links from a row to the conditions that it breaks.

const ROWS_AT_A_TIME = 50;
const table = byId("row-table");
const filters = new Map(
  columns.map((column) => [column, element("input", { ariaLabel: `Filter ${visible(column.name)}` })]),
);
let order = {
  column: columns.find((column) => column.isOurs && column.name === "severity") ?? columns[0],
  isDescending: true,
};
let matching = [];

const alignment = (column) => (column.type === "number" ? "number" : "");

function headerCell(column) {
  const onclick = () => {
    const isDescending = order.column === column ? !order.isDescending : column.type === "number";
    order = { column, isDescending };
    showRows();
  };
  const button = element("button", { className: "link", onclick }, visible(column.name));
  return element("th", { className: alignment(column), scope: "col" }, button);
}

function bodyCell(column, row) {
  const text = visible(column.cells[row] ?? "");
  if (column === columns[0]) return element("td", { className: "number" }, whyButton(row));
  const isBreach = !column.isOurs && facts.breaches[row].some(([, feature]) => feature === column.name);
  const isReason = column.isOurs && column.name === "reason";
  const [link] = isReason ? breachLinks(row) : [];
  link?.replaceChildren(text);
  return element("td", { className: `${alignment(column)} ${isBreach ? "breach" : ""}`, title: text }, link ?? text);
}

function rowLine(row) {
  const box = element("input", {
    type: "checkbox",
    checked: markedRows.has(row),
    ariaLabel: `Mark row ${facts.number[row]}`,
  });
  box.dataset.row = row;
  return element("tr", {}, element("td", {}, box), ...columns.map((column) => bodyCell(column, row)));
}

/** The row's number, which opens a line under it with its whole reason and all its links. */
function whyButton(row) {
  const button = element("button", { className: "link", ariaExpanded: "false" }, `${facts.number[row]}`);
  button.addEventListener("click", () => {
    const line = button.closest("tr");
    const wasOpen = button.ariaExpanded === "true";
    button.ariaExpanded = `${!wasOpen}`;
    if (wasOpen) line.nextElementSibling.remove();
    else line.after(whyLine(row));
  });
  return button;
}

function whyLine(row) {
  const place = facts.file[row] ? `Row ${thousands(facts.line[row])} of ${facts.file[row]}. ` : "";
  const reason = visible(place + (facts.reason[row] ?? "The rules allow this row. It is listed for its incident."));
  const links = breachLinks(row).map((link) => element("p", {}, link));
  const content = element("div", {}, element("p", {}, reason), ...links);
  return element("tr", { className: "why" }, element("td", { colSpan: columns.length + 1 }, content));
}

/** A link to each condition that a row breaks, with that of its reason first. */
function breachLinks(row) {
  const number = facts.number[row];
  const toGuards = facts.guards[row].map((guard) => {
    const id = `guard-${guard}`;
    const wording = byId(id).firstChild.textContent;
    return brokenLink(
      id,
      `Breaks the guard: ${wording}`,
      `Row ${number} breaks this. Its reason: ${facts.reason[row]}.`,
    );
  });
  const toRules = facts.breaches[row]
    .filter(([rule]) => rule >= 0)
    .map(([rule, feature]) => {
      const cells = data.columns.find((column) => column.name === feature)?.cells;
      const witness = cells ? `Row ${number} has ${cells[row] ?? "no value"}.` : `Row ${number} breaks this.`;
      const id = `rule-${rule}-column-${data.features.indexOf(feature)}`;
      return brokenLink(id, `Breaks ${rule ? `rule ${rule}` : "the envelope"} in ${feature}`, witness);
    });
  return [...toGuards, ...toRules];
}

/** Following it marks the condition, says what the row has there, and offers the way back. */
function brokenLink(id, text, witness) {
  const link = element("a", { href: `#${id}` }, visible(text));
  link.addEventListener("click", (event) => {
    event.preventDefault();
    for (const earlier of all(".witness")) earlier.remove();
    for (const earlier of all(".broken")) earlier.classList.remove("broken");
    const condition = byId(id);
    const back = element(
      "button",
      { className: "link", onclick: () => goTo(link.isConnected ? link : byId("search")) },
      "Back to the row",
    );
    condition.classList.add("broken");
    condition.append(element("p", { className: "witness" }, `${visible(witness)} `, back));
    unfold(condition);
    goTo(back);
  });
  return link;
}

function goTo(control) {
  control.focus({ preventScroll: true });
  control.scrollIntoView({ block: "center", inline: "nearest" });
}

function showMoreRows() {
  const shown = table.querySelectorAll("[data-row]").length;
  table.tBodies[0].append(...matching.slice(shown, shown + ROWS_AT_A_TIME).map(rowLine));
  const left = matching.length - shown - ROWS_AT_A_TIME;
  byId("more-rows").hidden = left <= 0;
  byId("more-rows").textContent = `Show ${Math.min(left, ROWS_AT_A_TIME)} more`;
}

function showRows() {
  const scope = scopeOf(byId("scope").selectedOptions[0]);
  const tests = [
    searchTest(byId("search").value),
    ...columns.map((column) => filterTest(column, filters.get(column).value)),
  ];
  const found = everyRow.filter((row) => tests.every((test) => test(row)));
  matching = sorted(found.filter(scope.holds), order.column, order.isDescending);
  columns.forEach((column, index) => {
    const direction = order.isDescending ? "descending" : "ascending";
    table.tHead.rows[0].cells[index + 1].ariaSort = column === order.column ? direction : null;
  });
  table.tBodies[0].replaceChildren();
  showMoreRows();
  showCounts(scope, found.length);
}

/** Says how many rows match, and where more of them may be: beyond those listed, or outside the scope. */
function showCounts(scope, foundAnywhere) {
  const listed = everyRow.filter(scope.holds).length;
  const isNarrowed = [byId("search"), ...filters.values()].some((input) => input.value.trim());
  const isIncident = byId("scope").value.startsWith("incident");
  const cure = isIncident
    ? "Mark the incident, and its command writes them all."
    : "For every alert, run ringfence check --alerts-only.";
  const cap = `The page lists and searches ${thousands(listed)} of the ${thousands(scope.total)} ${scope.noun}.`;
  byId("matches").textContent = `${counted(matching.length, "row")}${isNarrowed ? " found" : ""}.`;
  byId("cap").textContent = listed < scope.total ? `${cap} ${cure}` : "";
  byId("mark-matching").disabled = !matching.length;
  byId("widen").hidden = !isNarrowed || foundAnywhere === matching.length;
  byId("widen").textContent = `Show ${thousands(foundAnywhere - matching.length)} more among the other listed rows`;
}

const widestScope = data.incidents.length ? "all" : "alerts";

/** Starts afresh with the rows of one scope, and perhaps of one value in one column. */
function jumpToRows(scope, columnName, value) {
  byId("search").value = "";
  byId("scope").value = scope;
  for (const [column, input] of filters) {
    const isNamed = !column.isOurs && column.name === columnName;
    input.value = isNamed ? `=${value}` : "";
  }
  showRows();
  byId("scope").focus({ preventScroll: true });
  byId("rows").scrollIntoView();
}

table.tHead.append(
  element("tr", {}, element("td"), ...columns.map(headerCell)),
  element("tr", {}, element("td"), ...columns.map((column) => element("th", {}, filters.get(column)))),
);
for (const control of [byId("search"), byId("scope"), table.tHead]) control.addEventListener("input", showRows);
for (const button of all("[data-scope]")) button.addEventListener("click", () => jumpToRows(button.dataset.scope));
for (const button of all("[data-party]")) {
  button.addEventListener("click", () => jumpToRows(widestScope, button.dataset.party, button.textContent));
}
byId("more-rows").addEventListener("click", showMoreRows);
byId("widen").addEventListener("click", () => {
  byId("scope").value = widestScope;
  showRows();
});
byId("mark-matching").addEventListener("click", () => {
  for (const row of matching) markedRows.add(row);
  showMarks();
});

if (!data.flagged) byId("scope").value = widestScope;
showRows();
