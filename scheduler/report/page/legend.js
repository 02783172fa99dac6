// The legend of a palette, for the page and for a saved picture.

// Its parts in order, each { name, color, place }. A swatch has a color, and a `place` in the palette
// if kernels have that color. An ordered scale is one strip of swatches between the names of its ends.
function legendOf({ palette, marksPath }) {
  const { colors, names, scale } = palette;
  const parts = names.map((name, place) => ({ name, color: colors[place], place, isShade: place < scale?.shades }));
  if (scale) {
    parts.splice(scale.shades, 0, { name: scale.last });
    parts.unshift({ name: scale.first, opensScale: true });
  }
  return marksPath ? [...parts, { name: "critical path", color: INK, isBar: true }] : parts;
}

const shadeWidth = ({ scale }) => clamp(Math.floor(200 / scale.shades), 4, 14);

function swatchOf(color, className = "") {
  const swatch = element("span", `swatch ${className}`);
  swatch.style.background = color;
  return swatch;
}

// `onChoose` is given the place of a color that is clicked.
function showLegend(chart, onChoose) {
  byId("legend").replaceChildren(...legendOf(chart).map(({ name, color, place, isShade, isBar, opensScale }) => {
    const swatch = color ? [swatchOf(color, isBar ? "bar" : "")] : [];
    const className = isShade ? "shade" : opensScale ? "scale" : color ? "" : "end";
    const part = element(place === undefined ? "span" : "button", className, ...swatch, isShade ? "" : name);
    if (isShade) {
      part.style.width = `${shadeWidth(chart.palette)}px`;
      part.title = name;
    }
    if (place !== undefined) part.onclick = () => onChoose(place);
    return part;
  }));
}

// The same parts, each with its x, its line and the width of its swatch, in lines of that width.
function layOutLegend(chart, width) {
  let [x, line] = [0, 0];
  return legendOf(chart).map((part) => {
    const swatch = part.isShade ? shadeWidth(chart.palette) : part.color ? 11 : 0;
    const name = part.isShade ? "" : cutToFit(part.name, width - 20);
    const length = part.isShade ? swatch : swatch + 5 + textWidth(name) + (part.opensScale ? 5 : 16);
    if (x > 0 && x + length > width) [x, line] = [0, line + 1];
    x += length;
    return { ...part, name, swatch, x: x - length, line };
  });
}
