// One step: its course by phase, and what its peak was made of.

const PHASES = ["forward", "backward", "optimizer"];

function readParts(moment, names) {
  return moment.parts.map(([category, phase, atPeak, allocated, held, ...rest]) => {
    const [where, code, op, holder, caller, standIn, ...chain] = rest.map((index) => names[index]);
    const modules = chain.flatMap((path, i) => (i % 2 ? [] : [{ path, type: chain[i + 1] }]));
    return { category, phase, atPeak, allocated, held, where, code, op, holder, caller, standIn, modules };
  });
}

// Only the ends and the highest point of each phase are measured, so the lines between them are schematic.
function profile(moment) {
  const node = html("div", { class: "profile", role: "img", "aria-label": `Step ${moment.step} by phase` });
  const ran = (i) => moment.peaks[i] || moment.levels[i];
  const phases = PHASES.flatMap((name, i) => (ran(i) || !moment.isWhole ? [{ name, i }] : []));
  const points = moment.levels[0] ? [{ at: 0, value: moment.levels[0] }] : [];
  phases.forEach(({ i }, n) => {
    if (!ran(i)) return;
    const start = points.at(-1)?.value ?? 0;
    const end = moment.levels[n === phases.length - 1 && moment.isWhole ? 3 : i + 1];
    const rises = moment.peaks[i] > Math.max(start, end) && bytes(moment.peaks[i]) !== bytes(Math.max(start, end));
    if (rises || !end) points.push({ at: n + 0.5, value: Math.max(moment.peaks[i], start), isPeak: true });
    if (end) points.push({ at: n + 1, value: end });
  });
  if (points.length < 2) return null;
  return whenResized(node, () => {
    const [width, height, bottom] = [node.clientWidth, 210, 150];
    const highest = points.reduce((a, b) => (b.value > a.value ? b : a));
    const x = (at) => 5 + (at / phases.length) * (width - 10);
    const y = (value) => bottom - (value / (highest.value || 1)) * (bottom - 26);
    const path = points.map((point) => `${x(point.at)},${y(point.value)}`).join(" ");
    const label = (point, i) => {
      const isBelow = !point.isPeak && [points[i - 1], points[i + 1]].some((other) => other?.value > point.value);
      const below = y(point.value) + 18 < bottom - 2 ? y(point.value) + 18 : bottom + 15;
      const anchor = !point.at ? "start" : point.at === phases.length ? "end" : "middle";
      const place = { x: x(point.at), y: isBelow ? below : y(point.value) - 10, "text-anchor": anchor };
      return svg("text", { ...place, class: point === highest ? "figure highest" : "figure" }, bytes(point.value));
    };
    const caption = ({ name, i }, n) => [
      n > 0 && svg("line", { class: "grid", x1: x(n), x2: x(n), y1: bottom + 24, y2: height }),
      svg("text", { class: "phase", x: x(n + 0.5), y: bottom + 37, "text-anchor": "middle" }, name),
      svg("text", { x: x(n + 0.5), y: bottom + 54, "text-anchor": "middle" },
        ran(i) ? `${bytes(moment.allocated[i])} made` : "not reached"),
    ];
    replace(node, svg("svg", { width, height },
      svg("polygon", { points: `${x(points[0].at)},${bottom} ${path} ${x(points.at(-1).at)},${bottom}` }),
      svg("line", { class: "grid", x1: x(0), x2: x(phases.length), y1: bottom, y2: bottom }),
      svg("polyline", { points: path }),
      points.map((point) => svg("circle", { cx: x(point.at), cy: y(point.value), r: 3.5 })),
      points.map(label), phases.map(caption)));
  });
}

// Each view lists the frames under which a part belongs, outermost first.
const lineFrame = (part) => ({ name: part.where || "other", note: part.code });
const callerFrames = (part) => (part.caller && part.caller !== part.where ? [{ name: part.caller }] : []);
// The line that made a weight, its gradient or its state says nothing, so those go by their kind.
const makerFrames = (part) =>
  part.category < 3 ? [{ name: run.categories[part.category] }] : [callerFrames(part)[0] ?? lineFrame(part)];
const opFrames = (part) => (part.op ? [{ name: part.op }] : []);
const moduleFrames = (part) =>
  part.modules.map(({ path, type }, i) => {
    const outer = part.modules[i - 1]?.path ?? "";
    return { name: path.startsWith(outer) ? path.slice(outer.length) : path, whole: path, note: type, type };
  });
const noModule = (part) => part.standIn;
const holderFrames = (part) => (part.holder ? [{ name: part.holder, note: "holds it" }] : moduleFrames(part));
const VIEWS = {
  Module: (part) => [...(part.modules.length ? moduleFrames(part) : [{ name: noModule(part) }]), ...makerFrames(part)],
  Kind: (part) => [{ name: run.categories[part.category] }, ...holderFrames(part), lineFrame(part)],
  Line: (part) => [lineFrame(part), ...callerFrames(part), ...opFrames(part)],
};

// Chooses among the ways to arrange the parts, and starts with the first. A snapshot knows only their lines.
function chooser(label, ways, show) {
  const names = run.isSnapshot ? ["Line"] : Object.keys(ways);
  show(names[0]);
  return names.length > 1 && switcher(label, names, 0, (i) => show(names[i]));
}

function treeOf(parts, framesOf) {
  const make = (frame, parent) =>
    ({ ...frame, parent, bytes: 0, byCategory: run.categories.map(() => 0), children: new Map() });
  const root = make({ name: "all tensors" }, null);
  for (const part of parts.filter(({ atPeak }) => atPeak)) {
    const nodes = [root];
    for (const frame of framesOf(part)) {
      const { children } = nodes.at(-1);
      const key = `${frame.name} ${frame.type}`;
      if (!children.has(key)) children.set(key, make(frame, nodes.at(-1)));
      nodes.push(children.get(key));
    }
    for (const node of nodes) {
      node.bytes += part.atPeak;
      if (part.category in node.byCategory) node.byCategory[part.category] += part.atPeak;
    }
  }
  return joinWrappers(root);
}

// A module that only wraps another shares its row.
function joinWrappers(node) {
  let [only] = node.children.values();
  while (node.type && node.type[0] !== "×" && only?.type && only.bytes === node.bytes) {
    Object.assign(node, only, { name: node.name + only.name, parent: node.parent });
    [only] = node.children.values();
  }
  for (const child of node.children.values()) joinWrappers(Object.assign(child, { parent: node }));
  return node;
}

// The kinds that a cell has, side by side.
function stripes(frame) {
  let done = 0;
  const stop = (size, kind) =>
    `var(--kind-${kind}) ${(100 * done) / frame.bytes}% ${(100 * (done += size)) / frame.bytes}%`;
  const stops = frame.byCategory.flatMap((size, kind) => (size ? [stop(size, kind)] : []));
  return stops.length ? `linear-gradient(to right, ${stops})` : "var(--mixed)";
}

function icicle(root) {
  const [node, readout] = [html("div", { class: "icicle" }), html("p", { class: "readout", "aria-live": "polite" })];
  let focus = root;
  const describe = (frame) => {
    const share = ((100 * frame.bytes) / (root.bytes || 1)).toFixed(frame.bytes < root.bytes / 10 ? 1 : 0);
    replace(readout, html("b", {}, bytes(frame.bytes)), ` ${share}% `, html("b", {}, frame.whole ?? frame.name), " ",
      html("code", {}, frame.note));
  };
  const zoom = (frame) => {
    focus = frame;
    draw();
    frame.button.focus({ preventScroll: true });
  };
  const cell = (frame, pixels, children) => {
    const category = frame.byCategory.indexOf(Math.max(...frame.byCategory));
    const isMixed = frame === root || frame.byCategory[category] < 0.9 * frame.bytes;
    frame.button = html("button", {
      style: { "--kinds": stripes(frame), "--colour": `var(--${isMixed ? "mixed" : `kind-${category}`})` },
      "aria-label": `${frame.whole ?? frame.name}, ${bytes(frame.bytes)}`,
      onclick: () => zoom(frame === focus ? (frame.parent ?? root) : frame),
      onpointerenter: () => describe(frame),
      onfocus: () => describe(frame),
    });
    // A label is shown whole or not at all. This is the width of a character in the cells' font.
    const fits = (label) => 7.3 * label.join(" ").length + 14 < pixels;
    const [size, short] = [bytes(frame.bytes), frame.name.split(/[/\\]/).at(-1)];
    const labels = [[frame.name, `${frame.type ?? ""} ${size}`.trim()],
      [frame.name, `${frame.type?.match(/^×\S+ /) ?? ""}${size}`], [short, size], [short]];
    const [name, aside] = labels.find(fits) ?? [];
    replace(frame.button, name, aside && html("span", {}, ` ${aside}`));
    return html("div", { style: { width: `${pixels}px` } }, frame.button, html("div", { class: "row" }, children));
  };
  const branch = (frame, pixels) => {
    const children = [...frame.children.values()].sort((a, b) => b.bytes - a.bytes);
    const widthOf = (child) => (pixels * child.bytes) / frame.bytes;
    const visible = children.filter((child) => widthOf(child) >= (pixels < 14 ? Infinity : 2));
    return cell(frame, pixels, visible.map((child) => branch(child, widthOf(child))));
  };
  const draw = () => {
    let drawing = branch(focus, node.clientWidth);
    for (let above = focus.parent; above; above = above.parent) drawing = cell(above, node.clientWidth, drawing);
    replace(node, drawing);
    describe(focus);
  };
  node.addEventListener("pointerleave", () => describe(focus));
  node.addEventListener("keydown", (event) => event.key === "Escape" && zoom(focus.parent ?? root));
  const key = (name, i) =>
    root.byCategory[i] && html("li", {}, patch(i), `${name} `, html("b", {}, bytes(root.byCategory[i])));
  return [html("ul", { class: "key" }, run.categories.map(key)), whenResized(node, draw), readout];
}

function advice(title, sign, list) {
  if (!list?.length) return null;
  const item = ([size, text]) => [html("dt", {}, sign + bytes(size)), html("dd", {}, prose(text))];
  return [html("h3", {}, title), html("dl", { class: "advice" }, list.map(item))];
}

function momentView(lane, moment) {
  const parts = readParts(moment, lane.names);
  const tree = html("div");
  const showTree = (view) => replace(tree, icicle(treeOf(parts, VIEWS[view])));
  const held = `${bytes(moment.bytes)} of tensors on ${lane.name}`;
  const phase = `${PHASES[moment.phase]} ${moment.phase === 2 ? "step" : "pass"}`;
  const steps = timeline(moment, parts);
  const course = !run.isSnapshot && !steps && profile(moment);
  const remedies = moment.isPeak && [
    advice(`What step ${count(lane.comparedStep)} did not have`, "+", lane.changes),
    advice(moment.requested ? "What would make it fit" : "What would lower it", "−", lane.remedies),
  ].filter(Boolean);
  return [
    html("p", { class: "statement" },
      html("b", {}, moment.requested ? `${bytes(moment.requested)} more was asked for, with ${held},` : `${held},`),
      !run.isSnapshot && ` in step ${count(moment.step)}'s ${phase}`, moment.where && ` at ${moment.where} `,
      moment.code && html("code", {}, moment.code)),
    moment.facts?.length && html("dl", { class: "facts" },
      moment.facts.map(([label, text]) => [html("dt", {}, label), html("dd", {}, text)])),
    heading("h3", "What it is made of", chooser("Group by", VIEWS, showTree)),
    tree,
    steps && html("div", { class: "steps" }, steps),
    html("div", { class: "pair" },
      course && html("div", {}, html("h3", {}, `Tensors through step ${count(moment.step)}`), course),
      moment.largest?.length && html("div", {}, largestTensors(moment.largest)),
      remedies.length && html("div", {}, remedies)),
    partTables(parts),
  ];
}

function showPeak(lane) {
  const { moments = [] } = lane;
  if (!moments.length) return showSection("peak");
  const body = html("div");
  const show = (i) => replace(body, momentView(lane, moments[i]));
  const peak = moments.findIndex((moment) => moment.isPeak);
  const names = moments.map((moment) => `Step ${count(moment.step)}${moment.isPeak ? ", the peak" : ""}`);
  show(peak);
  showSection("peak", heading("h2", "The peak", moments.length > 1 && switcher("Step", names, peak, show)), body);
}
