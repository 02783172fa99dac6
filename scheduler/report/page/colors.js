// The ways to color kernels. A palette is
//   { colors, names, places, labels }
// where places[key] is the place of a segment's color and of its name in the legend, and
// labels[key] is what is written on a segment that has the room.

const INK = "#1c2430";
const FAINT = "#5d6878";
const ROW_COLOR = "#f3f5f8";
const OTHER_COLOR = "#c6cbd3";

// Okabe and Ito's colors, which were chosen for readers who are color blind, and two of Paul Tol's
// that are darker than all of those.
const DISTINCT_COLORS = [
  "#56b4e9", "#e69f00", "#009e73", "#0072b2", "#f0e442", "#d55e00", "#cc79a7", "#332288", "#882255",
];

// Points along viridis, whose lightness rises steadily, so that it keeps its order in gray too.
const ORDERED_COLORS = ["#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"];
const MOST_SHADES = 48;

const channelsOf = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));

function mix(from, to, share) {
  const ends = channelsOf(to);
  const mixed = channelsOf(from).map((channel, c) => Math.round(channel + (ends[c] - channel) * share));
  return `#${mixed.map((channel) => channel.toString(16).padStart(2, "0")).join("")}`;
}

function inkOn(color) {
  const [red, green, blue] = channelsOf(color);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 125 ? INK : "#ffffff";
}

function shadeAt(share) {
  const place = share * (ORDERED_COLORS.length - 1);
  const below = Math.min(Math.floor(place), ORDERED_COLORS.length - 2);
  return mix(ORDERED_COLORS[below], ORDERED_COLORS[below + 1], place - below);
}

// A name with less of the time than this is too thin to see, and would only lengthen the legend.
const LEAST_SHARE_FOR_COLOR = 0.001;

// The names that take the most time get the colors, after any whose color is `fixed`.
function byName(nameOf, fixed = []) {
  const times = groupBy(kinds, nameOf).map(([name, alike]) => [name, sumOf(alike, (kind) => kind.time)]);
  const least = LEAST_SHARE_FOR_COLOR * sumOf(kinds, (kind) => kind.time);
  const present = times
    .filter(([name, time]) => name && (time >= least || fixed.includes(name)))
    .sort((a, b) => b[1] - a[1])
    .map(([name]) => name);
  const ranked = [...new Set([...fixed, ...present])].slice(0, DISTINCT_COLORS.length);
  const names = ranked.filter((name) => present.includes(name));
  const colors = names.map((name) => DISTINCT_COLORS[ranked.indexOf(name)]);
  const places = kinds.map(nameOf).map((name) => (names.includes(name) ? names.indexOf(name) : names.length));
  if (places.includes(names.length)) {
    names.push("other");
    colors.push(OTHER_COLOR);
  }
  return { colors, names, places, labels: kinds.map((kind) => nameOf(kind) || kind.op) };
}

// A layer is a module whose name ends in a number of its own, as "transformer.h.3" does. Returns
// the layer that a module is in, or "", and the rest of the module's name.
function splitAtLayer(module) {
  const parts = module.split(".");
  const length = parts.findIndex((part) => /^\d+$/.test(part)) + 1;
  return [parts.slice(0, length).join("."), parts.slice(length).join(".")];
}

// The same module of every layer has one color.
function moduleWithinLayer({ module }) {
  const [layer, rest] = splitAtLayer(module);
  return rest || layer.replace(/\d+$/, "*");
}

function byLayer() {
  const layerOfKind = kinds.map(({ module }) => splitAtLayer(module)[0]);
  const layers = [...new Set(layerOfKind)].filter(Boolean).sort(inNaturalOrder);
  const shades = Math.min(layers.length, MOST_SHADES);
  const shadeOf = new Map(layers.map((layer, place) => [layer, Math.floor((place * shades) / layers.length)]));
  const names = groupBy(layers, (layer) => shadeOf.get(layer))
    .map(([, alike]) => (alike.length > 1 ? `${alike[0]} to ${alike.at(-1)}` : alike[0]));
  const colors = names.map((_, shade) => shadeAt(shade / Math.max(shades - 1, 1)));
  if (layerOfKind.includes("")) {
    names.push("in no layer");
    colors.push(OTHER_COLOR);
  }
  const places = layerOfKind.map((layer) => shadeOf.get(layer) ?? shades);
  const labels = layerOfKind.map((layer, kind) => layer || kinds[kind].op);
  return { colors, names, places, labels, scale: { shades, first: layers[0], last: layers.at(-1) } };
}

// A fused kernel, such as "matmul+relu", has the color of its first op.
const palettes = {
  phase: { ...byName((kind) => kind.phase, ["forward", "backward", "optimizer"]), labels: kinds.map((kind) => kind.op) },
  op: byName((kind) => kind.op.split("+")[0]),
  module: byName(moduleWithinLayer),
  layer: byLayer(),
};

// The palette with all but one of its colors faded.
const withFocus = (palette, place) => (
  { ...palette, colors: palette.colors.map((color, c) => (c === place ? color : mix(color, "#ffffff", 0.82))) });

// The other rows are in grays, so that a color always means a kernel.
const ACTIVITIES = ["record", "capture", "plan", "submit", "wait", "trace"];
const ACTIVITY_PALETTE = {
  colors: ["#9aa7ba", "#7686a0", "#2f3b4f", "#55657f", "#e3e7ed", "#c5ccd6"],
  names: ACTIVITIES,
  places: ACTIVITIES.map((_, place) => place),
  labels: ACTIVITIES,
};
const PLAIN_PALETTE = { colors: ["#55657f"], names: [""], places: [0], labels: [""] };
const CURVE_COLOR = "#d5dce6";
const CURVE_EDGE_COLOR = "#8e9cb2";
