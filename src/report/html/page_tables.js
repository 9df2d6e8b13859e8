// Sortable tables. A column has a title, the value that it sorts by, and optionally a way to show a row.

const FIRST_ROWS = 10;

function sortableTable(columns, rows, sortedBy) {
  const isNumeric = (column) => !column.isText;
  const classOf = (column) => (isNumeric(column) ? "number" : null);
  const isShort = rows.length <= FIRST_ROWS + 2;
  let [chosen, isDescending, isWhole] = [columns[sortedBy], isNumeric(columns[sortedBy]), isShort];
  const body = html("tbody");
  const more = html("button", { class: "plain", onclick: () => ((isWhole = !isWhole), draw()) });
  const heads = columns.map((column) => {
    const onclick = () => {
      isDescending = column === chosen ? !isDescending : isNumeric(column);
      chosen = column;
      draw();
    };
    return html("th", { scope: "col", class: classOf(column) }, html("button", { onclick }, column.title));
  });
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const cell = (column, row) => html("td", { class: classOf(column) }, (column.show ?? column.value)(row));
  function draw() {
    const sorted = [...rows].sort((a, b) => (isDescending ? -1 : 1) * compare(chosen.value(a), chosen.value(b)));
    const shown = isWhole ? sorted : sorted.slice(0, FIRST_ROWS);
    const order = isDescending ? "descending" : "ascending";
    replace(body, shown.map((row) => html("tr", {}, columns.map((column) => cell(column, row)))));
    heads.forEach((head, i) => head.setAttribute("aria-sort", columns[i] === chosen ? order : "none"));
    replace(more, isWhole ? "Show fewer" : `Show all ${count(rows.length)}`).hidden = isShort;
  }
  draw();
  return [html("div", { class: "table" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)), more];
}

const numberColumn = (title, value, format = bytes) =>
  ({ title, value, show: (row) => (value(row) ? format(value(row)) : "–") });
const nameColumn = (title) => ({
  title,
  isText: true,
  value: (row) => row.name,
  show: (row) => [html("code", {}, row.name), row.note && html("code", { class: "aside" }, row.note)],
});

const GROUPINGS = {
  Line: lineFrame,
  Module: (part) => ({ name: part.modules.at(-1)?.path ?? noModule(part), note: part.modules.at(-1)?.type }),
  Operator: (part) => ({ name: part.op || "(operator not sampled)" }),
};

function partTables(parts) {
  const node = html("div");
  const show = (title) => {
    const rows = new Map();
    for (const part of parts) {
      const { name, note } = GROUPINGS[title](part);
      if (!rows.has(name)) rows.set(name, { name, note, allocated: 0, atPeak: 0, held: 0 });
      for (const figure of ["allocated", "atPeak", "held"]) rows.get(name)[figure] += part[figure];
    }
    const columns = [
      nameColumn(title),
      numberColumn("Allocated", (row) => row.allocated),
      numberColumn("At the peak", (row) => row.atPeak),
      numberColumn("Still held", (row) => row.held),
    ];
    replace(node, sortableTable(columns, [...rows.values()], 2));
  };
  return html("div", { id: "parts" },
    heading("h3", "Where it was allocated", chooser("Rows", GROUPINGS, show)), node,
    hint(`“Allocated” adds up the ${run.isSnapshot ? "history" : "step"}'s allocations, most of them soon freed. `,
      "Only “at the peak” decides what fits."));
}

function showHolders({ holders }) {
  if (!holders?.rows.length) return showSection("holders");
  const rows = holders.rows.map(([name, note, nodes, before, now]) => ({ name, note, nodes, before, now }));
  const signed = (size) => (size > 0 ? "+" : "") + bytes(size);
  const columns = [
    nameColumn("Name"),
    numberColumn(`At step ${count(holders.last)}`, (row) => row.now),
    numberColumn(`Since step ${count(holders.first)}`, (row) => row.now - row.before, signed),
    numberColumn("Graph nodes", (row) => row.nodes, count),
  ];
  showSection("holders", heading("h2", "What your names hold"), sortableTable(columns, rows, 1),
    hint("Memory that several names reach counts once, under the nearest. ",
      "A finding may be larger, as it also counts the small blocks behind these objects."));
}

function showProcesses(processes, choose) {
  if (processes.length < 2) return;
  const link = (process) =>
    process.isDrawn ? html("button", { class: "plain", onclick: () => choose(process) }, process.name) : process.name;
  const columns = [
    { title: "Process", isText: true, value: (row) => row.order, show: link },
    { title: "Host and pid", isText: true, value: (row) => `${row.host} ${row.pid}` },
    { title: "Verdict", isText: true, value: (row) => row.verdict },
    numberColumn("Steps", (row) => row.steps, count),
    numberColumn("Grows a step", (row) => row.rate),
    numberColumn("Peak", (row) => row.peak),
  ];
  const drawn = processes.filter((process) => process.isDrawn).length;
  showSection("processes", heading("h2", "Processes"),
    sortableTable(columns, processes, processes.some((process) => process.rate) ? 4 : 5),
    drawn < run.processCount &&
      hint(`${drawn} of ${count(run.processCount)} processes are drawn. `,
        prose("For another, give its trace to `caulk report --html`.")));
}
