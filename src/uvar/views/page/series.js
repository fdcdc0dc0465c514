// Charts over time. A series is the least and the greatest value in each run of steps.

const MARGIN = { l: 76, r: 8, t: 4, b: 36 }; // fixed, so that the cursor's place needs no measuring

class Timelines {
  constructor(data, findings, seek) {
    const { time } = data.frames, first = time[0] - data.origin, last = time.at(-1) - data.origin;
    this.whole = last > first ? [first, last] : [first - 1, last + 1];
    Object.assign(this, { data, findings, seek, range: this.whole, drawn: [], pending: new Map() });
    // A chart is drawn once it is nearly in view, so that a page with many opens at once.
    this.observer = new IntersectionObserver(
      (entries) => entries.forEach((entry) => entry.isIntersecting && this.draw(entry.target)), { rootMargin: "800px" });
    addEventListener("beforeprint", () => [...this.pending.keys()].forEach((chart) => this.draw(chart)));
  }

  add(row, name, note, view, traces, ticks) {
    const figure = append(row, "figure"), caption = append(figure, "figcaption");
    append(caption, "b", name);
    append(caption, "span", ` ${note}`);
    const chart = append(figure, "div", "", "chart");
    append(figure, "div", "", "cursor").hidden = true;
    this.pending.set(chart, { view, traces, ticks });
    this.observer.observe(chart);
  }

  draw(chart) {
    if (!this.pending.has(chart)) return;
    const { view, traces, ticks } = this.pending.get(chart), { origin, frames } = this.data;
    this.pending.delete(chart);
    const rules = Object.entries(this.findings).map(([kind, some]) =>
      line(kind, COLOURS[kind], some.flatMap((k) => [frames.time[k] - origin, frames.time[k] - origin, null]),
        some.flatMap(() => [...far(view), null]), { opacity: some.length > 50 ? 0.25 : 0.6 }));
    Plotly.newPlot(chart, [...traces(view), ...rules], {
      ...STYLE, margin: MARGIN, showlegend: false, hovermode: "closest", hoverdistance: 60,
      xaxis: axis(this.whole, origin ? `seconds after ${origin}` : "time"), yaxis: axis(view, "", ticks),
    }, CONFIG);
    this.drawn.push(chart);
    this.zoom(this.range);
    chart.on("plotly_click", ({ points }) => this.seek(points[0].x + origin));
    chart.on("plotly_relayout", () => this.zoom([...chart.layout.xaxis.range]));
  }

  // All the charts show one span of time. Plotly.update raises no relayout event, which would come back here.
  zoom(range) {
    this.range = range;
    for (const chart of this.drawn) {
      if (String(chart.layout.xaxis.range) !== String(range)) Plotly.update(chart, {}, { "xaxis.range": [...range] });
    }
    this.point(this.time);
  }

  point(time) {
    this.time = time;
    const share = (time - this.data.origin - this.range[0]) / (this.range[1] - this.range[0]);
    for (const { nextSibling: cursor } of this.drawn) {
      cursor.hidden = !(share >= 0 && share <= 1);
      cursor.style.left = `calc(${MARGIN.l}px + (100% - ${MARGIN.l + MARGIN.r}px) * ${share})`;
    }
  }

  // All that lies between the least of one series and the greatest of another.
  band(name, colour, time, [lows], [, highs], view, more) {
    const x = [], y = [], limits = far(view);
    for (let start = 0, stop = 0; start < lows.length; start = ++stop) {
      while (stop < lows.length && !isNaN(lows[stop]) && !isNaN(highs[stop])) stop++;
      const add = (k, end, values) => x.push(time[end][k] - this.data.origin) && y.push(clamp(values[k], ...limits));
      for (let k = start; k < stop; k++) [0, 1].forEach((end) => add(k, end, highs));
      for (let k = stop - 1; k >= start; k--) [1, 0].forEach((end) => add(k, end, lows));
      if (stop > start) x.push(null) && y.push(null);
    }
    return line(name, colour, x, y, { fill: "toself", fillcolor: colour, ...more });
  }

  curve(name, time, values, view) {
    return this.band(name, COLOURS[name], time, values, values, view, { hoverinfo: "x+y+name", hoveron: "points" });
  }

  // One stroke for each run, which is far quicker to draw than its dots would be.
  strokes(name, colour, time, [lows, highs], [lo, hi]) {
    const runs = [...lows.keys()].filter((k) => !isNaN(lows[k])), least = (hi - lo) / 250, limits = far([lo, hi]);
    const x = runs.flatMap((k) => [...Array(2).fill((time[0][k] + time[1][k]) / 2 - this.data.origin), null]);
    const y = runs.flatMap((k) => [clamp(lows[k] - least, ...limits), clamp(highs[k] + least, ...limits), null]);
    return line(name, colour, x, y, { opacity: 0.8 });
  }

  // A point beyond the view is drawn at its edge, as an arrow.
  points(name, colour, times, series, [lo, hi], marker) {
    const x = [], y = [];
    series.forEach((values, end) => values.forEach((value, k) => {
      if (!isNaN(value) && !(end && value === series[0][k])) x.push(times[end][k] - this.data.origin) && y.push(value);
    }));
    const edge = 0.025 * (hi - lo), symbol = y.map((v) => (v > hi ? "triangle-up" : v < lo ? "triangle-down" : "circle"));
    const heights = y.map((v) => (v > hi ? hi - edge : v < lo ? lo + edge : v));
    return dots(name, colour, x, heights, { symbol, line: { width: 0 }, ...marker },
      { customdata: y, hovertemplate: "%{x}, %{customdata:.6~g}" });
  }
}

function explain(section, text, keys) {
  const note = section.querySelector(".note");
  note.textContent = text;
  append(note, "br");
  for (const [name, colour] of keys) {
    append(note, "i", "", "key").style.background = COLOURS[colour];
    note.append(name);
  }
}

function drawBounds(data, charts) {
  const section = byId("bounds"), name = data.isSet ? "bounds" : "99% interval";
  const thinned = data.thinned > 1 ? `Each point spans ${data.thinned} steps, and shows their extremes. ` : "";
  const keys = [[name, "set"], ["estimate", "estimate"]];
  if (data.quantities.some((q) => q.truth[0].some(isFinite))) keys.push(["truth", "truth"]);
  if (data.quantities.some((q) => q.escaped[0].some(isFinite))) keys.push(["truth outside", "mark"]);
  for (const [kind, frames] of Object.entries(charts.findings)) if (frames.length) keys.push([kind, kind]);
  explain(section, `${thinned}Drag to zoom, double-click to go back, and click a curve to move the slider.`, keys);

  for (const q of data.quantities) {
    const row = append(section, "div", "", "pair");
    const bounds = (lo, hi, view) => charts.band(name, COLOURS.set, q.time, lo, hi, view, { opacity: 0.4 });
    const curves = (view) => ["estimate", "truth"].map((own) => charts.curve(own, q.time, q[own], view));
    if (q.labels.length) {
      const tickvals = q.labels.map((_, k) => k).filter((k) => k % Math.ceil(q.labels.length / 10) === 0);
      const strip = q.shares ? [{
        type: "heatmap", x: [...q.shares.time[0], q.shares.time[1].at(-1) + 1e-3 * (charts.whole[1] - charts.whole[0])].map((t) => t - data.origin),
        z: q.shares.values, zmin: 0, zmax: 1, colorscale: [[0, "white"], [1, "#8fbfe6"]], showscale: false, hoverinfo: "x+z",
      }] : [];
      charts.add(row, q.name, q.shares ? "the probability of each value" : "", [-0.5, q.labels.length - 0.5],
        (view) => [...strip, ...curves(view)], { tickvals, ticktext: tickvals.map((k) => literal(q.labels[k])), showgrid: false });
      continue;
    }
    charts.add(row, q.name, q.angle ? "with its turns counted" : "", q.view, (view) => [bounds(q.lo, q.hi, view), ...curves(view)]);
    charts.add(row, q.name, "less the estimate", q.closeView, (view) => [
      bounds(q.below, q.above, view),
      charts.curve("estimate", q.time, q.below.map((own) => own.map(() => 0)), view),
      charts.curve("truth", q.time, q.error, view),
      charts.points("truth outside", COLOURS.mark, q.time, q.escaped, view, { size: 3.5 }),
    ]);
  }
}

function drawResiduals(data, charts) {
  const section = byId("residuals"), limits = data.isSet ? "limits of the noise" : "99% of the noise";
  if (!data.residuals.length) return void (section.querySelector(".note").textContent = "No sensor reads a number.");
  explain(section,
    "Each reading, less what the model gives with no noise. The estimate has an error of its own, so a residual " +
    "there may pass the limits with no conflict. In a long log, a stroke spans a run of rows.",
    [[limits, "limits"], ["residual", "estimate"], ["outside the limits", "outside"], ["in a conflict, or an outlier", "conflict"]]);
  for (const column of data.residuals) {
    const row = append(section, "div", "", "pair");
    for (const own of column) {
      charts.add(row, own.name, own.note, own.view, (view) => [
        charts.band(limits, COLOURS.limits, own.time, own.lo, own.hi, view, { opacity: 0.45 }),
        own.thinned > 1
          ? charts.strokes("residual", COLOURS.estimate, own.time, own.residual, view)
          : charts.points("residual", COLOURS.estimate, own.time, own.residual, view, { size: own.time[0].length > 200 ? 3 : 5 }),
        charts.points("outside", COLOURS.outside, own.time, own.outside, view, { size: 5 }),
        charts.points("dropped", COLOURS.conflict, [own.wrongTime], [own.wrong], view, { size: own.wrong.length > 50 ? 4 : 8 }),
      ]);
    }
  }
}
