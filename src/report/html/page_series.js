// Turns a lane's rows into the chart's series. Owners are measured only at censuses, and totals at most steps.

// `swing` is from the step's floor to its peak. Only a census has `extra` and what follows, and then each owner.
const ROW = "step time isMain used swing resident virtual extra highest reserved driver".split(" ");

// What the bytes are called that no band of the lane has: those that a census found, and all others.
const REMAINDERS = {
  host: ["other names", "Python, libraries, the rest"],
  device: ["other names", "reached by no name"],
  snapshot: ["other lines", "no line"],
  outside: ["", "its own memory, as the kernel counts it"],
};

function readRows(lane) {
  const read = (cells) => ({
    ...Object.fromEntries(ROW.map((name, i) => [name, cells[i] ?? null])),
    time: lane.kind === "snapshot" ? cells[1] : cells[1] / 1e6, // a snapshot counts events
    owners: cells.length > ROW.length ? cells.slice(ROW.length) : null,
  });
  return lane.rows.map(read).sort((a, b) => a.time - b.time);
}

// Fills the gaps between measurements with straight lines. After the last, the value stays or follows `rate`.
function bridge(rows, values, { before = null, rate = 0 } = {}) {
  const known = values.flatMap((value, i) => (value == null ? [] : [i]));
  let next = 0;
  return values.map((value, i) => {
    if (known[next] === i) next++;
    if (value != null) return value;
    const [left, right] = [known[next - 1], known[next]];
    if (left == null) return before;
    if (right == null) return values[left] + rate * (rows[i].step - rows[left].step);
    const along = rows[left].isMain && rows[right].step > rows[left].step ? "step" : "time";
    const share = (rows[i][along] - rows[left][along]) / (rows[right][along] - rows[left][along] || 1);
    return values[left] + share * (values[right] - values[left]);
  });
}

// The bytes a step over the later half of the measurements.
function lateRate(rows, values) {
  const known = rows.flatMap((row, i) => (values[i] == null || !row.isMain ? [] : [[row.step, values[i]]]));
  const last = known.at(-1);
  const middle = known.findLast(([step]) => step <= last[0] / 2) ?? known[0];
  return last?.[0] > middle?.[0] ? Math.max(0, (last[1] - middle[1]) / (last[0] - middle[0])) : 0;
}

// The bytes a step by which the total rose after the last census.
function unownedRate(rows) {
  const known = rows.slice(rows.findLastIndex((row) => row.owners)).filter((row) => row.isMain && row.used != null);
  const [first, last] = [known[0], known.at(-1)];
  return last?.step > first?.step ? Math.max(0, (last.used - first.used) / (last.step - first.step)) : 0;
}

// From the bottom up: what no name reaches, the small names, the large ones, and those that findings blame.
function ownerLayers(lane, rows) {
  const blamed = lane.owners.filter((owner) => owner.blamed).length;
  let spare = unownedRate(rows);
  const layers = [...lane.owners, { name: REMAINDERS[lane.kind][0] }].map((owner, i) => {
    const measured = rows.map((row) => row.owners?.[i] ?? null);
    const isNamed = i < lane.owners.length;
    // A leak is known to go on. Anything else that was rising goes on only as far as the total bears it out.
    const rate = Math.min(lateRate(rows, measured), owner.grows ? Infinity : spare);
    spare = Math.max(0, spare - rate);
    return {
      name: owner.name,
      isCode: isNamed,
      colour: !isNamed ? "others" : owner.blamed ? `blamed-${i}` : `owner-${i - blamed}`,
      values: bridge(rows, measured, { before: 0, rate }),
    };
  });
  return layers.filter((layer) => layer.values.some(Boolean)).reverse();
}

// Where a leak has no holder to measure, it shows as the rise of the rest since the first steps.
function restLayers(lane, rows, rest) {
  const name = REMAINDERS[lane.kind][1];
  const base = lane.hasNamelessLeak ? (rest[rows.findIndex((row) => row.step >= 3)] ?? Infinity) : Infinity;
  return [
    { name, colour: lane.kind === "outside" ? "nameless" : "rest", values: rest.map((value) => Math.min(value, base)) },
    { name: "growth outside any name", colour: "nameless", values: rest.map((value) => Math.max(0, value - base)) },
  ];
}

function courseOf(lane) {
  const rows = readRows(lane);
  const column = (name, options) => bridge(rows, rows.map((row) => row[name]), options);
  const owners = ownerLayers(lane, rows);
  const owned = rows.map((_, i) => sum(owners.map((layer) => layer.values[i])));
  const extra = column("extra", { before: 0 });
  const measuredRest = rows.map((row, i) => (row.used == null ? null : Math.max(0, row.used + extra[i] - owned[i])));
  const rest = bridge(rows, measuredRest, { before: measuredRest.find((value) => value != null) ?? 0 });
  const peak = rows.map((row, i) =>
    row.swing == null ? null : rest[i] + owned[i] + Math.max(0, row.swing - extra[i]),
  );
  const lines = [
    { name: "limit", colour: "limit", values: rows.map(() => lane.limit || null), mayBeFar: true },
    { name: "virtual", colour: "virtual", values: column("virtual"), mayBeFar: true },
    { name: "by the driver", colour: "virtual", values: column("driver") },
    { name: "resident", colour: "resident", values: column("resident") },
    { name: "reserved", colour: "resident", values: column("reserved") },
    { name: rows.some((row) => row.isMain) ? "peak within the step" : "peak since the last point", colour: "peak", values: peak },
    { name: "peak so far", colour: "peak", values: column("highest") },
  ];
  return {
    rows,
    layers: [...restLayers(lane, rows, rest), ...owners].filter((layer) => layer.values.some(Boolean)),
    lines: lines.filter((line) => line.values.some(Boolean)),
  };
}
