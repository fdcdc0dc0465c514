"use strict";

const COLOURS = {
  set: "#3d8fd1", estimate: "#12436d", truth: "#e8590c", conflict: "#c2185b", outlier: "#7048e8",
  limits: "#b8c4cf", outside: "#f59f00", mark: "#333333",
};
const CONFIG = {
  responsive: true, displaylogo: false, typesetMath: false, doubleClick: "reset", showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "zoomOut2d", "resetScale2d", "toImage"]],
};
const byId = (id) => document.getElementById(id);
const clamp = (x, lo, hi) => Math.min(Math.max(x, lo), hi);

// Plotly reads tags and entities in every label.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function append(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Every array is of doubles or of bytes, and is drawn as SVG: WebGL's float32 would blur a map offset.
async function load() {
  const text = atob(byId("block").textContent), packed = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) packed[k] = text.charCodeAt(k);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const block = await new Response(stream).arrayBuffer();
  return JSON.parse(byId("layout").textContent, (_, value) =>
    value?.isBytes === undefined ? value : new (value.isBytes ? Uint8Array : Float64Array)(block, value.start, value.length));
}

function axis(range, title, more) {
  return {
    range: [...range], title: { text: literal(title), standoff: 6 }, zeroline: false, gridcolor: "#edf0f3",
    showline: true, mirror: true, linecolor: "#dde3e9", exponentformat: "e", minexponent: 7,
    hoverformat: ".12~g", ...more,
  };
}

const STYLE = { font: { family: "system-ui, sans-serif", size: 11, color: "#1c2733" }, separators: "." };

function line(name, colour, x, y, more) {
  return { name, x, y, mode: "lines", line: { color: colour, width: 1, simplify: false }, hoverinfo: "skip", ...more };
}

function dots(name, colour, x, y, marker, more) {
  return { name, x, y, mode: "markers", marker: { color: colour, ...marker }, hoverinfo: "x+y+name", ...more };
}

// An endless bound is drawn to far outside the view.
const far = ([lo, hi]) => [lo - 1e4 * (hi - lo), hi + 1e4 * (hi - lo)];

// The place in a sorted array that is nearest to a value.
function nearest(sorted, value) {
  let lo = 0, hi = sorted.length - 1;
  while (hi - lo > 1) {
    const middle = (lo + hi) >> 1;
    if (sorted[middle] < value) lo = middle; else hi = middle;
  }
  return value - sorted[lo] <= sorted[hi] - value ? lo : hi;
}
