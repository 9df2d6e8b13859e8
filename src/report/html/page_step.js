// One step's memory by kind, in the order of its allocations, and the largest tensors at its peak.

const patch = (kind) =>
  html("i", { class: "patch", title: run.categories[kind], style: { "--colour": `var(--kind-${kind})` } });

// The samples are evenly spaced and may miss the peak, so that is put in among them.
function instantsOf(moment, parts) {
  const instants = moment.instants.map(([time, phase, ...sizes]) => ({ time, phase, sizes }));
  const atPeak = (category) => sum(parts.filter((part) => part.category === category).map((part) => part.atPeak));
  const peak = { time: moment.time, phase: moment.phase, sizes: run.categories.map((_, i) => atPeak(i)), isPeak: true };
  return [...instants.filter(({ time }) => time !== peak.time), peak].sort((a, b) => a.time - b.time);
}

function phaseStretches(instants) {
  const starts = instants.filter((instant, i) => instant.phase !== instants[i - 1]?.phase);
  return starts.map(({ time, phase }, i) => ({ phase, from: time, to: (starts[i + 1] ?? instants.at(-1)).time }));
}

function timeline(moment, parts) {
  const instants = instantsOf(moment, parts);
  if (instants.length < 3) return null;
  const node = html("div", { class: "timeline", role: "img", "aria-label": `Step ${moment.step} by kind of memory` });
  const readout = html("p", { class: "readout" });
  const peak = instants.find(({ isPeak }) => isPeak);
  // What changes least lies lowest, so that the layers above it keep their shapes.
  const course = (kind) => instants.map(({ sizes }) => sizes[kind]);
  const swing = (kind) => Math.max(...course(kind)) - Math.min(...course(kind));
  const kinds = [...run.categories.keys()].filter((kind) => instants.some(({ sizes }) => sizes[kind]))
    .sort((a, b) => swing(a) - swing(b));
  const describe = ({ phase, sizes, isPeak }) => replace(readout, html("b", {}, bytes(sum(sizes))),
    `${isPeak ? "at the peak, " : ""}in ${PHASES[phase]}: `,
    [...kinds].reverse().filter((kind) => sizes[kind])
      .map((kind) => `${run.categories[kind]} ${bytes(sizes[kind])}`).join(", "));
  const draw = () => {
    const [width, height, left, top, bottom] = [node.clientWidth, 250, 58, 22, 224];
    const highest = Math.max(...instants.map(({ sizes }) => sum(sizes)), 1);
    const x = (time) => left + (time / (instants.at(-1).time || 1)) * (width - left - 4);
    const y = (size) => bottom - (size / highest) * (bottom - top);
    const edge = (layers) =>
      instants.map(({ time, sizes }) => `${x(time)},${y(sum(kinds.slice(0, layers).map((kind) => sizes[kind])))}`);
    const layer = (kind, i) =>
      svg("polygon", { points: [...edge(i + 1), ...edge(i).reverse()].join(" "),
        style: { fill: `var(--kind-${kind})` } });
    const level = (size) => [
      svg("line", { class: "grid", x1: left, x2: width, y1: y(size), y2: y(size) }),
      svg("text", { x: left - 8, y: y(size) + 4, "text-anchor": "end" }, roundBytes(size)),
    ];
    const stretch = ({ phase, from, to }) => x(to) - x(from) > 4 && [
      svg("line", { class: "rule", x1: x(from), x2: x(from), y1: bottom, y2: bottom + 8 }),
      x(to) - x(from) > 66 &&
        svg("text", { x: (x(from) + x(to)) / 2, y: bottom + 18, "text-anchor": "middle" }, PHASES[phase]),
    ];
    const cursor = svg("line", { class: "rule", y1: top, y2: bottom, x1: x(peak.time), x2: x(peak.time) });
    const point = (instant) => {
      describe(instant);
      fill(cursor, { x1: x(instant.time), x2: x(instant.time) }, []);
    };
    const nearest = ({ clientX }) => {
      const distance = ({ time }) => Math.abs(x(time) - clientX + node.getBoundingClientRect().left);
      return instants.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    };
    replace(node, svg("svg",
      { width, height, onpointermove: (event) => point(nearest(event)), onpointerleave: () => point(peak) },
      ticks(0, highest, 5, 1).map(level), kinds.map(layer), phaseStretches(instants).map(stretch), cursor,
      svg("text",
        { class: "figure", x: clamp(x(peak.time), left + 30, width - 30), y: top - 8, "text-anchor": "middle" },
        bytes(moment.bytes))));
    describe(peak);
  };
  return [html("h3", {}, `Through step ${count(moment.step)}, in the order of its allocations`),
    html("ul", { class: "key" }, kinds.map((kind) => html("li", {}, patch(kind), run.categories[kind]))),
    whenResized(node, draw), readout];
}

function largestTensors(tensors) {
  if (!tensors?.length) return null;
  const row = ([size, copies, category, text]) => [
    html("dt", {}, `${copies > 1 ? `${count(copies)} × ` : ""}${bytes(size)}`),
    html("dd", {}, patch(category), ` ${text}`),
  ];
  return [html("h3", {}, "The largest tensors"), html("dl", { class: "advice" }, tensors.map(row))];
}
