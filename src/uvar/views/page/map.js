// The set at one step. Each `...View` draws its charts, and returns a function that shows a frame in them.

const SIDES = 32, LEVELS = 255, CELL_BYTES = 16 + SIDES; // as frames.py writes them
const ESTIMATE = 0, LO = 1, HI = 2, TRUTH = 3;

function bytesOf({ starts, cells }, frame) {
  return new DataView(cells.buffer, cells.byteOffset + starts[frame], starts[frame + 1] - starts[frame]);
}

// The part of a convex polygon where a x + b y <= height.
function cut(polygon, a, b, height) {
  const kept = [];
  polygon.forEach((p, k) => {
    const q = polygon[(k + 1) % polygon.length];
    const here = a * p[0] + b * p[1] - height, there = a * q[0] + b * q[1] - height;
    if (here <= 0) kept.push(p);
    if (here * there < 0) kept.push(p.map((x, axis) => x + ((q[axis] - x) * here) / (here - there)));
  });
  return kept.length ? kept : polygon;
}

const SQUARE = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
const NORMALS = Array.from({ length: SIDES }, (_, k) => [Math.cos, Math.sin].map((f) => f((2 * Math.PI * k) / SIDES)));

// Each part is a box, and a polygon in the square that stands for that box.
function partsOf(bytes, estimate) {
  return Array.from({ length: bytes.byteLength / CELL_BYTES }, (_, cell) => {
    const at = cell * CELL_BYTES;
    const box = estimate.map((x, axis) => [0, 4].map((end) => x + bytes.getFloat32(at + 8 * axis + end, true)));
    const polygon = NORMALS.reduce((kept, [a, b], k) =>
      cut(kept, a, b, ((2 * bytes.getUint8(at + 16 + k)) / LEVELS - 1) * (Math.abs(a) + Math.abs(b)) + 1e-12), SQUARE);
    return { box, polygon };
  });
}

// The x and y of closed paths with gaps between them.
function paths(parts, view) {
  return view.map(far).map((limits, axis) => parts.flatMap(({ box, polygon }) => {
    const ends = box[axis].map((x) => clamp(x, ...limits));
    const [lo, hi] = polygon.length > 4 || box[axis].every((x) => Math.abs(x) < 1e30) ? box[axis] : ends;
    return [...[...polygon, polygon[0]].map((p) => lo + ((hi - lo) * (p[axis] + 1)) / 2), null];
  }));
}

// A path, with a gap wherever an angle jumps by a turn.
function pathOf(path, pair) {
  const jumps = (k) => path.some((own, axis) => pair[axis].angle && Math.abs(own[k] - own[k - 1]) > Math.PI);
  return path.map((own) => [...own].flatMap((x, k) => (jumps(k) ? [null, x] : [x])));
}

function mapView(data, findings) {
  const { axes, landmarks, walls } = data.map, isFlat = axes[0] === axes[1], pair = axes.map((k) => data.quantities[k]);
  const flat = (xy, y) => (isFlat ? [xy[0], y ?? Array.from(xy[0], () => 0)] : xy);
  const view = flat(data.map.view.map(([lo, hi]) => [lo - 0.04 * (hi - lo), hi + 0.04 * (hi - lo)]), [-2, 2]);
  const ratio = (view[0][1] - view[0][0]) / (view[1][1] - view[1][0]);
  const isSquare = !isFlat && !pair.some((q) => q.angle) && (pair[1].name === "y" || walls[0].length > 0 || (ratio > 0.2 && ratio < 5));
  const at = (which, frame) => pair.map((q) => q.frames[which][frame]);
  const point = (which, frames) => flat(pair.map((q) => frames.map((k) => q.frames[which][k])));
  const hasTruth = pair[0].frames[TRUTH].some((x, k) => isFinite(x + pair[1].frames[TRUTH][k]));

  const ground = landmarks.map(({ name, keys, points }) =>
    dots(literal(name), COLOURS.mark, ...flat(points), { symbol: "triangle-up", size: 9 },
      { text: keys.map(literal), hoverinfo: "x+y+text" }));
  if (walls[0].length) ground.push(line("map", COLOURS.mark, ...walls, { line: { color: COLOURS.mark, width: 1.5 } }));
  const route = ["estimate", "truth"].slice(0, isFlat ? 0 : 1 + hasTruth).map((name, k) =>
    line(`path of the ${name}`, COLOURS[name], ...pathOf(data.map.paths[k], pair), { opacity: 0.4, legendgroup: name, showlegend: false }));
  const marks = Object.entries(findings).filter(([, frames]) => frames.length).map(([kind, frames]) =>
    dots(kind, COLOURS[kind], ...point(ESTIMATE, frames), { symbol: "x", size: frames.length > 50 ? 6 : 10 }));

  // The close-up keeps one scale while the set is of its usual size.
  const usual = pair.map((q) => q.frames[HI].map((hi, k) => hi - q.frames[LO][k]).sort()[q.frames[HI].length >> 1]);
  function closeView(box, truth) {
    return flat(box.map((ends, axis) => {
      const all = [...ends, truth[axis]].filter((x) => !isNaN(x)), lo = Math.min(...all), hi = Math.max(...all);
      const half = Math.max(0.65 * (hi - lo), usual[axis] < 1e30 ? 0.9 * usual[axis] : 0, 1e-12 * Math.abs(hi));
      return half > 0 && half < 1e30 ? [(lo + hi) / 2 - half, (lo + hi) / 2 + half] : view[axis];
    }), view[1]);
  }

  const layout = (ranges, more) => ({
    ...STYLE, margin: { l: isFlat ? 20 : 76, r: 8, t: 44, b: 40 }, hovermode: "closest",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", bgcolor: "rgba(0,0,0,0)" },
    xaxis: axis(ranges[0], pair[0].name),
    yaxis: axis(ranges[1], pair[1].name, { automargin: true, visible: !isFlat, fixedrange: isFlat, scaleanchor: isSquare && "x" }),
    ...more,
  });
  const whole = layout(view), setName = data.isSet ? "set" : "99% region";
  const title = { text: "Close-up", font: { size: 12 }, y: 1, yref: "paper", yanchor: "bottom", pad: { b: 8 } };
  byId("place").classList.toggle("flat", isFlat);

  return (frame) => {
    const bounds = { box: pair.map((q) => [q.frames[LO][frame], q.frames[HI][frame]]), polygon: SQUARE };
    const parts = partsOf(bytesOf(data.frames, frame), at(ESTIMATE, frame));
    const close = closeView(bounds.box, at(TRUTH, frame));
    const drawn = (some) => paths(some.map((own) => (isFlat ? { box: [own.box[0], [-1, 1]], polygon: SQUARE } : own)), view);
    const set = () => line(setName, COLOURS.set, ...drawn(parts.length ? parts : [bounds]),
      { fill: "toself", fillcolor: COLOURS.set, opacity: 0.5 });
    const now = () => [[ESTIMATE, "estimate"], [TRUTH, "truth"]].slice(0, 1 + hasTruth).map(([which, name]) =>
      dots(name, COLOURS[name], ...point(which, [frame]), { size: which === TRUTH ? 7 : 11, line: { color: "white", width: 1 } }, { legendgroup: name }));
    const outline = line("bounds", COLOURS.estimate, ...drawn([bounds]), { line: { color: COLOURS.estimate, width: 1, dash: "dot" } });
    Plotly.react("map", [set(), ...route, ...ground, ...marks, ...now()], whole, CONFIG);
    Plotly.react("close", [set(), outline, ...ground, ...now()], layout(close, { showlegend: false, title }), CONFIG);
    return parts.length
      ? `The ${setName} at this step, and its bounds as a dotted box.`
      : "Only the bounds were kept at this step.";
  };
}

function statesView(data) {
  byId("place-title").textContent = "States";
  byId("place").classList.add("flat");
  byId("close").remove();
  return (frame) => {
    const bytes = bytesOf(data.frames, frame), rows = Array.from({ length: bytes.byteLength / 8 }, (_, k) => k);
    const [states, shares] = [0, 4].map((at) => rows.map((k) => bytes.getFloat32(8 * k + at, true)));
    const ticks = { tickvals: rows, ticktext: states.map((k) => literal(data.states[k])), automargin: true, showgrid: false };
    Plotly.react("map", [{ type: "bar", x: rows, y: shares, marker: { color: COLOURS.set }, hoverinfo: "y" }], {
      ...STYLE, margin: { l: 76, r: 8, t: 10, b: 40 },
      xaxis: axis([-0.5, Math.max(rows.length, 1) - 0.5], "", ticks), yaxis: axis([0, 1.02], "probability", { hoverformat: ".4g" }),
    }, CONFIG);
    if (!rows.length) return "Only the estimate was kept at this step.";
    return `The probability of ${rows.length < data.states.length ? `the ${rows.length} likeliest states` : "each state"} at this step.`;
  };
}

// Enough digits to show a width, rounded as asked.
function shown(x, width, round) {
  if (!isFinite(x)) return isNaN(x) ? "" : x < 0 ? "-inf" : "inf";
  const scale = Math.max(width > 0 && width < Infinity ? width : Math.abs(x) / 100, Math.abs(x) * 1e-11);
  const unit = 10 ** (Math.floor(Math.log10(scale)) - 3);
  return String(unit ? Number((round(x / unit) * unit).toPrecision(15)) : x);
}

function showValues(data, frame) {
  const table = byId("now"), hasTruth = data.quantities.some((q) => q.frames[TRUTH].some(isFinite));
  table.replaceChildren();
  const header = append(table, "tr");
  for (const name of ["", "estimate", "lower", "upper", "truth"].slice(0, 4 + hasTruth)) append(header, "th", name);
  for (const q of data.quantities) {
    const values = q.frames.map((own) => own[frame]), row = append(table, "tr");
    append(row, "td", q.name);
    [Math.round, Math.floor, Math.ceil, Math.round].slice(0, 3 + hasTruth).forEach((round, k) => {
      const label = k === LO || k === HI ? "" : q.labels[values[k]] ?? "";
      const escaped = k === TRUTH && (values[k] < values[LO] || values[k] > values[HI]);
      append(row, "td", q.labels.length ? label : shown(values[k], values[HI] - values[LO], round), escaped ? "escaped" : "");
    });
  }
}
