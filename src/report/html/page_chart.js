// Memory over the run. The legend is also the readout: it shows the values under the cursor.

const MARGIN = { left: 56, right: 12, top: 22, bottom: 30 };
const FORECAST_ROOM = 0.14;

class Chart {
  constructor(lane) {
    Object.assign(this, courseOf(lane), { lane, axis: "step", cursor: null, range: null, toLimit: false });
    this.hasEvents = lane.kind === "snapshot";
    if (this.rows.filter((row) => row.isMain).length < 2) this.axis = "time";
    // A limit far above the data would flatten it.
    const near = 1.6 * this.highest(this.shownRows(), (series) => !series.mayBeFar);
    this.far = this.lines.filter((line) => line.mayBeFar && Math.max(...line.values) > near);
    this.hidden = new Set(this.far);
    this.plot = html("div", { class: "plot", tabindex: 0, role: "img", "aria-label": "Memory over the run" });
    this.legend = html("div", { class: "legend" });
    this.readout = html("p", { class: "readout", "aria-live": "polite" });
    this.resetButton = html("button", { class: "plain", onclick: () => this.zoom(null) }, "Reset zoom");
    this.listen();
    this.makeLegend();
    whenResized(this.plot, () => this.draw());
  }

  at(i) {
    return this.rows[i][this.axis];
  }

  axisCounts() {
    return this.axis === "step" || this.hasEvents;
  }

  shownRows() {
    return this.rows.flatMap((row, i) => (this.axis === "time" || row.isMain ? [i] : []));
  }

  highest(indices, isShown) {
    const stacks = indices.map((i) => sum(this.layers.filter(isShown).map((layer) => layer.values[i])));
    const lines = this.lines.filter(isShown).map((line) => Math.max(...indices.map((i) => line.values[i] ?? 0)));
    return Math.max(1, ...stacks, ...lines);
  }

  // The forecast as a line from the run's end to the limit.
  forecast() {
    const { forecast, limit } = this.lane;
    const last = this.rows.findLast((row) => row.isMain);
    if (!forecast || !last) return null;
    const [start, end] = [last[this.axis], this.axis === "step" ? forecast.step : last.time + forecast.seconds];
    const valueAt = (x) => forecast.from + ((limit - forecast.from) * (x - start)) / (end - start);
    return end > start ? { start, end, valueAt } : null;
  }

  extent() {
    const shown = this.shownRows();
    const [low, high, forecast] = [this.at(shown[0]), this.at(shown.at(-1)), this.forecast()];
    const end = !forecast ? high : this.toLimit ? forecast.end : high + FORECAST_ROOM * (high - low);
    return [low, Math.max(end, high, low + 1e-3)];
  }

  showLimit(toLimit) {
    this.toLimit = toLimit;
    for (const line of this.far.filter(({ name }) => name === "limit")) this.hidden[toLimit ? "delete" : "add"](line);
    this.makeLegend();
    this.zoom(null);
  }

  zoom(range) {
    const [low, high] = this.extent();
    const least = this.axisCounts() ? 2 : 0.01;
    const span = range ? Math.max(range[1] - range[0], least) : Infinity;
    const start = range && clamp(range[0], low, high - span);
    this.range = span < high - low ? [start, start + span] : null;
    this.draw();
  }

  draw() {
    const width = this.plot.clientWidth;
    const height = clamp(width * 0.5, 230, 340);
    const [low, high] = this.range ?? this.extent();
    const all = this.shownRows();
    const shown = all.filter((_, n) => this.at(all[n + 1] ?? all[n]) >= low && this.at(all[n - 1] ?? all[n]) <= high);
    const isShown = (series) => !this.hidden.has(series);
    const forecast = this.forecast()?.start < high && this.forecast();
    const ahead = forecast && Math.min(high, forecast.end);
    const top = 1.06 * Math.max(this.highest(shown, isShown), forecast ? forecast.valueAt(ahead) : 0);
    const box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
    const x = (this.x = (value) => box.left + ((value - low) / (high - low)) * (box.right - box.left));
    const y = (value) => box.bottom - (value / top) * (box.bottom - box.top);
    this.valueAt = (pixel) => low + clamp((pixel - box.left) / (box.right - box.left), 0, 1) * (high - low);
    const point = (i, value) => `${x(this.at(i)).toFixed(1)},${y(value).toFixed(1)}`;

    let floor = shown.map(() => 0);
    const areas = this.layers.filter(isShown).map((layer) => {
      const under = shown.map((i, n) => point(i, floor[n])).reverse();
      floor = shown.map((i, n) => floor[n] + layer.values[i]);
      const points = [...shown.map((i, n) => point(i, floor[n])), ...under].join(" ");
      return svg("polygon", { class: "layer", points, style: { fill: `var(--${layer.colour})` } });
    });
    const lines = this.lines.filter(isShown).map((line) => {
      const measured = shown.filter((i) => line.values[i] != null).map((i) => point(i, line.values[i]));
      const points = line.name === "limit" ? [box.left, y(this.lane.limit), box.right, y(this.lane.limit)] : measured;
      return svg("polyline", { class: `trace ${line.colour}`, points: points.join(" ") });
    });
    const projection = forecast && [forecast.start, ahead].flatMap((at) => [x(at), y(forecast.valueAt(at))]);
    const censuses = shown.filter((i) => this.rows[i].owners).map((i) => `M${x(this.at(i))},${box.bottom}v5`);
    const clip = { x: box.left, width: box.right - box.left, height };
    this.rule = svg("line", { class: "rule", y1: box.top, y2: box.bottom });
    this.selection = svg("rect", { class: "selection", y: box.top, height: box.bottom - box.top });
    const drawing = svg("svg", { width, height },
      svg("clipPath", { id: "plot-area" }, svg("rect", clip)),
      ticks(0, top, 6, 1).map((value) => [
        svg("line", { class: "grid", x1: box.left, x2: box.right, y1: y(value), y2: y(value) }),
        svg("text", { x: box.left - 8, y: y(value) + 4, "text-anchor": "end" }, roundBytes(value)),
      ]),
      this.axisLabels(low, high, box),
      svg("g", { "clip-path": "url(#plot-area)" }, areas, this.veil(shown, box, y(Math.max(...floor))), lines,
        svg("path", { class: "censuses", d: censuses.join("") }),
        forecast && svg("polyline", { class: "trace forecast", points: projection.join(" ") }),
        this.rule, this.selection),
      forecast && svg("text", { class: "omen", x: box.right, y: 12, "text-anchor": "end" }, this.omen()));
    replace(this.plot, drawing);
    this.resetButton.hidden = !this.range;
    this.point(this.cursor);
  }

  // Pales the stretch after the last census, where owners are only carried on at their rate.
  veil(shown, box, top) {
    const last = this.shownRows().findLast((i) => this.rows[i].owners);
    const [left, right] = [last ?? 0, shown.at(-1)].map((i) => clamp(this.x(this.at(i)), box.left, box.right));
    const middle = { x: (left + right) / 2, y: box.bottom - 8, "text-anchor": "middle" };
    if (last == null || right - left < (box.right - box.left) / 10) return null;
    return [
      svg("rect", { class: "veil", x: left, width: right - left, y: top, height: box.bottom - top }),
      right - left > 120 && svg("text", middle, "owners estimated"),
    ];
  }

  omen() {
    const { limit, forecast } = this.lane;
    return `${bytes(limit)} is full near step ${count(forecast.step)}, in ${forecast.wait}`;
  }

  axisLabels(low, high, box) {
    const counts = this.axisCounts();
    const unit = counts ? { size: 1 } : timeUnit(high);
    const values = ticks(low / unit.size, high / unit.size, (box.right - box.left) / 80, counts ? 1 : 0.001);
    const labels = values.map((value) => {
      const text = counts ? count(value) : duration(value * unit.size, unit);
      return { text, x: this.x(value * unit.size), reach: 3.6 * text.length };
    });
    const y = box.bottom + 20;
    return [
      svg("text", { x: box.left - 8, y, "text-anchor": "end" }, this.axis === "time" && this.hasEvents ? "event" : this.axis),
      labels.filter(({ x, reach }) => x - reach > box.left - 4 && x + reach < box.right + MARGIN.right)
        .map(({ x, text }) => svg("text", { x, y, "text-anchor": "middle" }, text)),
    ];
  }

  makeLegend() {
    this.figures = new Map();
    const entry = (series, kind) => {
      const onclick = () => {
        if (!this.hidden.delete(series)) this.hidden.add(series);
        button.setAttribute("aria-pressed", !this.hidden.has(series));
        this.draw();
      };
      this.figures.set(series, html("b"));
      const button = html("button", { "aria-pressed": !this.hidden.has(series), onclick },
        html("i", { class: `${kind} ${series.colour}`, style: { "--colour": `var(--${series.colour})` } }),
        series.isCode ? html("code", {}, breakable(series.name)) : html("span", {}, series.name),
        this.figures.get(series));
      return button;
    };
    replace(this.legend, this.readout,
      html("div", {}, this.layers.map((layer) => entry(layer, "patch")).reverse()),
      html("div", {}, this.lines.map((line) => entry(line, "stroke"))));
  }

  // Moves the cursor to a row, or with null takes it away and shows the last row.
  point(index) {
    if (!this.rule) return;
    this.cursor = index;
    const i = index ?? this.shownRows().at(-1);
    const x = this.x(this.at(i));
    fill(this.rule, { x1: x, x2: x, visibility: index == null ? "hidden" : "visible" }, []);
    replace(this.readout, this.describe(i));
    for (const [{ values }, figure] of this.figures) replace(figure, values[i] == null ? "–" : bytes(values[i]));
  }

  describe(i) {
    const row = this.rows[i];
    const when = row.isMain ? `Step ${count(row.step)}` : row.step ? `After step ${count(row.step)}` : "Before step 1";
    if (this.hasEvents) return [row.isMain && html("b", {}, when), ` after ${count(row.time)} events`];
    const isLate = !this.rows.slice(i).some((later) => later.owners);
    const basis = row.owners ? "a census" : isLate ? "owners estimated" : "between censuses";
    const time = duration(+row.time.toPrecision(3));
    return [html("b", {}, when), ` ${time}, ${this.lane.kind === "outside" ? "measured from outside" : basis}`];
  }

  nearest(value) {
    return this.shownRows().reduce((a, b) => (Math.abs(this.at(b) - value) < Math.abs(this.at(a) - value) ? b : a));
  }

  press(key) {
    const shown = this.shownRows();
    const here = this.cursor == null ? shown.length - 1 : shown.indexOf(this.cursor);
    const [low, high] = this.range ?? this.extent();
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity };
    const scale = { "+": 0.5, "=": 0.5, "-": 2 }[key];
    if (key in moves) {
      this.point(shown[clamp(here + moves[key], 0, shown.length - 1)]);
      const overshoot = this.at(this.cursor) - clamp(this.at(this.cursor), low, high);
      if (overshoot) this.zoom([low + overshoot, high + overshoot]);
    } else if (scale) {
      const centre = this.at(shown[here]);
      this.zoom([centre - (centre - low) * scale, centre + (high - centre) * scale]);
    } else if (key === "0" || key === "Escape") this.zoom(null);
    else return false;
    return true;
  }

  listen() {
    let anchor = null;
    const pixel = (event) => event.clientX - this.plot.getBoundingClientRect().left;
    const endDrag = () => {
      anchor = null;
      this.selection.setAttribute("width", 0);
    };
    fill(this.plot, {
      onpointerdown: (event) => {
        anchor = pixel(event);
        this.plot.setPointerCapture(event.pointerId);
        this.point(this.nearest(this.valueAt(anchor)));
      },
      onpointermove: (event) => {
        const here = pixel(event);
        this.point(this.nearest(this.valueAt(here)));
        if (anchor != null) fill(this.selection, { x: Math.min(anchor, here), width: Math.abs(here - anchor) }, []);
      },
      onpointerup: (event) => {
        const ends = [anchor ?? pixel(event), pixel(event)].sort((a, b) => a - b);
        endDrag();
        if (ends[1] - ends[0] > 6) this.zoom(ends.map(this.valueAt));
      },
      onpointercancel: endDrag,
      onpointerleave: (event) => event.pointerType === "mouse" && this.point(null),
      ondblclick: () => this.zoom(null),
      onkeydown: (event) => {
        if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event.key)) event.preventDefault();
      },
    }, []);
  }
}

function showCourse(lane) {
  const place = { host: "", outside: ` of ${lane.name}` }[lane.kind] ?? ` on ${lane.name}`;
  const title = `Memory${place} over the ${lane.kind === "snapshot" ? "history" : "run"}`;
  if (lane.rows.length < 2) return showSection("course", heading("h2", title), hint("Too few steps to draw."));
  const chart = new Chart(lane);
  const setAxis = (i) => Object.assign(chart, { axis: i ? "time" : "step", cursor: null }).zoom(null);
  showSection("course",
    heading("h2", title, chart.resetButton,
      lane.forecast && switcher("Span", ["This run", "To the limit"], 0, (i) => chart.showLimit(i === 1)),
      chart.axis === "step" && switcher("Axis", ["Steps", chart.hasEvents ? "Events" : "Time"], 0, setAxis)),
    html("div", { class: "chart" }, chart.plot, chart.legend),
    hint("Drag to zoom, or use ← → + − 0. Click a name to hide or show it.",
      ["host", "device"].includes(lane.kind) && " Ticks under the axis are censuses."));
}
