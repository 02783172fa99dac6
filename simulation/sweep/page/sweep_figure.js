// Draws a figure of one panel at the width of a paper's column, or of several at that of its page.
//
// A plot has the sweep `across` its horizontal axis, `xTitle`, `yTitle`, `xScale` and `yScale`, the
// labels of its `series` and perhaps a `seriesTitle`, a `boundName`, a `note`, and `panels`. A panel has a `title` and `points`,
// each with its `place` along the axis, its `series`, a `tip`, and either a `failure`, or `y` with
// perhaps a `spread` and a `bound`.

const COLUMN_WIDTH = 240;
const PAGE_WIDTH = 490;
const PANEL_GAP = 10;
const BOUND_COLOR = "#111";

// An entry with no key is a heading.
function drawLegend(svg, entries, left, right) {
  let [x, y] = [left, 7];
  for (const [caption, drawKey] of entries) {
    const indent = drawKey ? 21 : 0;
    const width = indent + textWidth(caption);
    if (x > left && x + width > right) [x, y] = [left, y + 10.5];
    drawKey?.(x, y);
    addText(svg, x + indent, y + 2.6, caption, { anchor: "start", room: right - left - indent });
    x += width + (drawKey ? 8 : 4);
  }
  return entries.length > 0 ? y + 9 : 6;
}

function legendEntries(svg, plot, style, points) {
  const line = (x, y) => pathThrough([[x, y], [x + 18, y]]);
  const entries = plot.series.map((caption, series) => [
    caption,
    (x, y) => {
      if (style.hasBars) return addBar(svg, x + 4, y - 3.5, 13, 7, series);
      if (plot.across.numbers) addCurve(svg, line(x, y), series);
      return addMarker(svg, x + 9, y, series);
    },
  ]);
  if (plot.seriesTitle) entries.unshift([`${plot.seriesTitle}:`]);
  if (points.some((point) => point.bound)) entries.push([plot.boundName, (x, y) => addBound(svg, line(x, y), BOUND_COLOR)]);
  const failures = [...new Set(points.map((point) => point.failure).filter(Boolean))];
  if (failures.length > 0) entries.push([capitalized(failures.join(", or ")), (x, y) => addCross(svg, x + 13, y, "black")]);
  return entries;
}

// A curve is broken where a point has no value.
function curveThrough(points, x, y) {
  return points.map((point, p) => (Number.isFinite(y(point)) ? `${p > 0 && Number.isFinite(y(points[p - 1])) ? "L" : "M"}${rounded(x(point))} ${rounded(y(point))}` : "")).join("");
}

// Series of one plan have nearly one bound. Then only the loosest is drawn, which holds for all.
function sharedBounds(points) {
  const shared = [];
  for (const place of new Set(points.map((point) => point.place))) {
    const here = points.filter((point) => point.place === place && point.bound).sort((a, b) => a.bound - b.bound);
    if (here.length > 0 && here.at(-1).bound > 1.05 * here[0].bound) return null;
    shared.push((here[0]?.bound > here[0]?.y ? here.at(-1) : here[0]) ?? { place });
  }
  return shared;
}

function drawCurves(group, points, x, y) {
  const sorted = points.toSorted((a, b) => x(a) - x(b));
  const all = [...new Set(points.map((point) => point.series))].map((series) => sorted.filter((point) => point.series === series));
  const shared = sharedBounds(sorted);
  for (const curve of shared ? [shared] : all) {
    const d = curveThrough(curve, x, (point) => y(point.bound));
    if (d) addBound(group, d, shared ? BOUND_COLOR : colorOf(curve[0].series));
  }
  for (const curve of all) addCurve(group, curveThrough(curve, x, (point) => y(point.y)), curve[0].series);
}

function drawPoints(group, plot, style, points, box) {
  const seriesCount = Math.max(plot.series.length, 1);
  const slot = box.width / plot.across.labels.length;
  const barWidth = Math.min((0.76 * slot) / seriesCount, 26);
  const offset = (point) => point.series - (seriesCount - 1) / 2;
  const x = (point) => box.left + (style.x ? box.width * style.x.at(plot.across.numbers[point.place]) : slot * (point.place + 0.5) + barWidth * offset(point));
  const y = (number) => box.bottom - box.height * style.y.at(number);
  if (style.x) drawCurves(group, points, x, y);
  for (const point of points) {
    const color = colorOf(point.series);
    let mark;
    if (point.failure) mark = addCross(group, x(point) + (style.x ? 5 * offset(point) : 0), box.bottom - 5, color);
    else if (style.hasBars) mark = addBar(group, x(point) - 0.44 * barWidth, Math.min(y(point.y), y(0)), 0.88 * barWidth, Math.abs(y(0) - y(point.y)), point.series);
    else mark = addMarker(group, x(point), y(point.y), point.series);
    mark.setAttribute("class", point.failure ? "failure" : "point");
    add(mark, "title", {}, point.tip);
    // A spread that the marker would hide is left out.
    if (y(point.y - point.spread) - y(point.y + point.spread) > (style.hasBars ? 0 : 4))
      addSpread(group, x(point), y(point.y + point.spread), y(point.y - point.spread), style.hasBars ? "black" : color);
    if (style.x || !point.bound) continue;
    const level = pathThrough([-0.44, 0.44].map((side) => [x(point) + side * barWidth, y(point.bound)]));
    addBound(group, level, BOUND_COLOR);
  }
}

function drawHorizontalAxis(group, plot, style, box) {
  const count = plot.across.labels.length;
  const ticks = style.x ? style.x.ticks.map((tick) => [style.x.at(tick), formatNumber(tick)]) : plot.across.labels.map((label, place) => [(place + 0.5) / count, label]);
  let usedUpTo = -Infinity;
  for (const [fraction, label] of ticks) {
    const [x, y] = [box.left + box.width * fraction, box.bottom];
    addPath(group, pathThrough([[x, y], [x, y + 2.5]]), "black", 0.6);
    if (style.slant > 0) {
      addText(group, 0, 0, label, { anchor: "end", transform: `translate(${rounded(x + 2)} ${rounded(y + 9)}) rotate(-35)` });
    } else if (x - textWidth(label) / 2 > usedUpTo + 2.5) {
      addText(group, x, y + 11, label);
      usedUpTo = x + textWidth(label) / 2;
    }
  }
}

function drawPanel(svg, plot, style, panel, box, isLeftmost) {
  const group = add(svg, "g", { class: "panel" });
  if (panel.title) addText(group, box.left + box.width / 2, box.top - 4, panel.title, { size: 8, room: box.width, "font-weight": "bold" });
  for (const tick of style.y.ticks) {
    const y = box.bottom - box.height * style.y.at(tick);
    addPath(group, pathThrough([[box.left, y], [box.left + box.width, y]]), "#dddddd", 0.4);
    addPath(group, pathThrough([[box.left - 2.5, y], [box.left, y]]), "black", 0.6);
    if (isLeftmost) addText(group, box.left - 4.5, y + 2.6, formatNumber(tick), { anchor: "end" });
  }
  drawPoints(group, plot, style, panel.points, box);
  addPath(group, pathThrough([[box.left, box.top], [box.left, box.bottom], [box.left + box.width, box.bottom]]), "black", 0.6);
  drawHorizontalAxis(group, plot, style, box);
  if (!isLeftmost) return;
  const turned = `translate(9 ${rounded(box.top + box.height / 2)}) rotate(-90)`;
  addText(group, 0, 0, plot.yTitle, { size: LARGE, room: box.height + 14, transform: turned });
}

// All panels share their scales, so that they can be compared.
function chooseStyle(plot, points) {
  const heights = points.flatMap((point) => [point.y, point.y + point.spread, point.bound]).filter(Number.isFinite);
  const x = plot.across.numbers && horizontalScale(plot.across.numbers, plot.xScale);
  // A bar's length would mean nothing on a logarithmic axis, so only the reader may choose one there.
  const choice = !x && plot.yScale === "automatic" ? "linear" : plot.yScale;
  const y = verticalScale([Math.min(...heights), Math.max(...heights)].filter(Number.isFinite), choice);
  return { x, y, hasBars: !x && !y.isLog, slant: 0 };
}

function drawFigure(plot) {
  const points = plot.panels.flatMap((panel) => panel.points);
  const style = chooseStyle(plot, points);
  const columns = plot.panels.length === 4 ? 2 : Math.min(plot.panels.length, 3);
  const width = columns > 1 || (!style.x && points.length > 16) ? PAGE_WIDTH : COLUMN_WIDTH;
  let left = 19 + Math.max(...style.y.ticks.map((tick) => textWidth(formatNumber(tick))));
  const panelWidth = () => (width - left - 5 - PANEL_GAP * (columns - 1)) / columns;
  const slot = panelWidth() / plot.across.labels.length;
  const widestLabel = Math.max(...plot.across.labels.map((label) => textWidth(label)));
  if (!style.x && widestLabel > slot - 3) {
    style.slant = 0.58 * widestLabel;
    left = Math.max(left, 0.82 * textWidth(plot.across.labels[0]) - slot / 2 + 4);
  }

  const svg = add(null, "svg", { "font-family": FONT, role: "img" });
  add(svg, "title", {}, `${plot.yTitle} against ${plot.xTitle}, simulated`);
  add(svg, "desc", {}, plot.command);
  const paper = add(svg, "rect", { width, fill: "white" });
  if (style.hasBars) plot.series.forEach((_, series) => addHatching(svg, series));
  let bottom = drawLegend(svg, legendEntries(svg, plot, style, points), columns > 1 ? left : 4, width - 3);
  const height = columns === 3 ? 110 : 125;
  plot.panels.forEach((panel, p) => {
    if (p % columns === 0) bottom += (p > 0 ? 18 + style.slant : 0) + (panel.title ? 12 : 0) + height;
    const box = { left: left + (p % columns) * (panelWidth() + PANEL_GAP), top: bottom - height, bottom, width: panelWidth(), height };
    drawPanel(svg, plot, style, panel, box, p % columns === 0);
  });
  bottom += 23 + style.slant;
  addText(svg, (left + width - 5) / 2, bottom, plot.xTitle, { size: LARGE, room: width - left - 5 });
  addText(svg, width - 4, bottom + 11, plot.note, { size: 6.5, anchor: "end", room: width - 8, fill: "#555" });

  const total = rounded(bottom + 15);
  paper.setAttribute("height", total);
  svg.setAttribute("viewBox", `0 0 ${width} ${total}`);
  svg.setAttribute("width", `${width}pt`);
  svg.setAttribute("height", `${total}pt`);
  return svg;
}
