// The parts of a figure. Lengths are points, and all styles are attributes, so that a saved file
// looks the same in any program.

const FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif";
const SMALL = 7.5;
const LARGE = 8.5;

// Okabe and Ito's colours, which stay apart under colour-blindness. In grey, series still differ by
// their markers and dashes, and bars by their hatching.
const COLORS = ["#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9"];
const DASHES = ["none", "4 2", "5 1.5 1 1.5", "2 1.5", "8 2"];
const MARKERS = [
  "M-2.1 0a2.1 2.1 0 1 0 4.2 0a2.1 2.1 0 1 0-4.2 0z",
  "M-2.4-2.4h4.8v4.8h-4.8z",
  "M0-3l2.8 4.8h-5.6z",
  "M0-3l3 3-3 3-3-3z",
  "M0 3l2.8-4.8h-5.6z",
  "M-3 0l4.8 2.8v-5.6z",
];
// The first bar is solid, and the third only tinted.
const HATCHES = ["", "M-1 5l6-6M-1 1l2-2M3 5l2-2", "", "M-1 5l6-6M-1-1l6 6", "M0 2h4", "M-1-1l6 6M3-1l2 2M-1 3l2 2"];

// XML has no way to write control codes.
const printable = (text) => text.replace(/[\0-\x1f\x7f-\x9f\ufffe\uffff]/g, " ");
const rounded = (number) => Math.round(number * 100) / 100;

function add(parent, tag, attributes = {}, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, typeof value === "number" ? rounded(value) : value);
  if (text !== undefined) element.textContent = printable(text);
  parent?.append(element);
  return element;
}

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, size = SMALL) {
  ruler.font = `100px ${FONT}`;
  return (ruler.measureText(text).width * size) / 100;
}

// The size is reduced if the text would be wider than `room`.
function addText(parent, x, y, text, { size = SMALL, anchor = "middle", room = Infinity, ...more } = {}) {
  const fitted = Math.min(size, (size * room) / textWidth(text, size));
  return add(parent, "text", { x, y, "font-size": fitted, "text-anchor": anchor, ...more }, text);
}

const pathThrough = (points) => points.map(([x, y], p) => `${p ? "L" : "M"}${rounded(x)} ${rounded(y)}`).join("");
const addPath = (parent, d, stroke, width, more) => add(parent, "path", { d, fill: "none", stroke, "stroke-width": width, ...more });
const colorOf = (series) => COLORS[series % COLORS.length];

// A series' colour thinned with white, on which the bound's dots can be seen.
function tint(series, strength) {
  const channels = colorOf(series).match(/\w\w/g).map((digits) => Math.round(255 - strength * (255 - parseInt(digits, 16))));
  return `rgb(${channels})`;
}

function addCurve(parent, d, series) {
  addPath(parent, d, colorOf(series), 1.1, { "stroke-dasharray": DASHES[series % DASHES.length], "stroke-linejoin": "round" });
}

function addBound(parent, d, color) {
  addPath(parent, d, color, 1, { class: "bound", "stroke-dasharray": "0.1 2", "stroke-linecap": "round" });
}

// Only the first series' markers are filled, so that series that coincide can both be seen.
function addMarker(parent, x, y, series) {
  const color = colorOf(series);
  return addPath(parent, MARKERS[series % MARKERS.length], color, 0.9, {
    fill: series === 0 ? color : "white",
    "fill-opacity": series === 0 ? 1 : 0.5,
    transform: `translate(${rounded(x)} ${rounded(y)})`,
  });
}

function addHatching(svg, series) {
  const pattern = add(add(svg, "defs"), "pattern", { id: `hatch-${series}`, width: 4, height: 4, patternUnits: "userSpaceOnUse" });
  add(pattern, "rect", { width: 4, height: 4, fill: tint(series, 0.18) });
  if (HATCHES[series % HATCHES.length]) addPath(pattern, HATCHES[series % HATCHES.length], colorOf(series), 0.7);
}

function addBar(parent, x, y, width, height, series) {
  const fill = series % HATCHES.length === 0 ? tint(series, 0.65) : `url(#hatch-${series})`;
  return add(parent, "rect", { x, y, width, height, fill, stroke: colorOf(series), "stroke-width": 0.7 });
}

function addSpread(parent, x, top, bottom, color) {
  const across = (y) => pathThrough([[x - 1.8, y], [x + 1.8, y]]);
  addPath(parent, pathThrough([[x, top], [x, bottom]]) + across(top) + across(bottom), color, 0.6, { class: "spread" });
}

function addCross(parent, x, y, color) {
  return addPath(parent, `M${rounded(x - 2)} ${rounded(y - 2)}l4 4m0-4l-4 4`, color, 1);
}
