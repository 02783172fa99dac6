// Draws one chart, and shows the values under the pointer. A series is a run with its points.

const MARGIN = { left: 58, right: 20, top: 10, bottom: 38 };
const LABEL = { size: 11.5, fill: "#5d6878" };
const MOST_MARKED_POINTS = 40;
const MOST_DETAILS = 14;

// Dashes come into play only when the colours have run out.
const dashesOf = (run) => DASHES[Math.floor(run.number / COLORS.length) % DASHES.length];
const addLine = (parent, d, run, more) => addPath(parent, d, colorOf(run.number), 1.6, { "stroke-dasharray": dashesOf(run), "stroke-linejoin": "round", ...more });

function keyOf(run) {
  const key = add(null, "svg", { class: "key" });
  addLine(key, "M2 5H20", run, { "stroke-width": 2.5 });
  return key;
}

function scaleBetween(low, high, mostTicks, leastStep = 0) {
  const step = Math.max(leastStep, roundStep(high - low, mostTicks));
  return { at: (number) => (number - low) / (high - low), numberAt: (share) => low + share * (high - low), ticks: multiplesWithin(step, low, high) };
}

// The scale follows the smoothed lines, so that one spike does not flatten them.
function heightScale(chart, series, view) {
  const ends = series.flatMap(({ points }) => [Math.min, Math.max].map((end) => end(...points.map((point) => point.y))));
  const [least, most] = [Math.min(...ends), Math.max(...ends)];
  if (view.isLog) {
    const scale = logScale(ends);
    const stride = Math.ceil(scale.ticks.length / 9);
    return { ...scale, ticks: scale.ticks.filter((_, t) => t % stride === 0) };
  }
  const margin = 0.05 * (most - (chart.fromZero ? 0 : least) || Math.abs(most) || 1);
  return scaleBetween(chart.fromZero ? 0 : least - margin, most + margin, 6);
}

function drawAxes(svg, chart, view, frame) {
  const { left, right, top, bottom, across, heights } = frame;
  // On a linear axis, all the labels take the form that suits the largest.
  const label = (tick) => {
    const size = heights.isLog ? tick : heights.ticks.at(-1);
    if (chart.isShare) return `${withDigits(4)(100 * tick)}%`;
    return size >= 1e4 ? withPrefix(tick) : size < 1e-3 ? withDigits(5)(tick) : String(Number(tick.toPrecision(6)));
  };
  for (const tick of heights.ticks) {
    addPath(svg, pathThrough([[left, frame.y(tick)], [right, frame.y(tick)]]), "#e9ecf0", 1);
    addText(svg, left - 7, frame.y(tick) + 4, label(tick), { ...LABEL, anchor: "end", class: "y-tick" });
  }
  for (const tick of across.ticks) {
    const x = frame.x(tick * frame.unit);
    addPath(svg, pathThrough([[x, bottom], [x, bottom + 4]]), "#8b95a3", 1);
    addText(svg, x, bottom + 17, tick >= 1e3 ? withPrefix(tick) : withDigits(4)(tick), { ...LABEL, class: "x-tick" });
  }
  addPath(svg, pathThrough([[left, top], [left, bottom], [right, bottom]]), "#8b95a3", 1);
  addText(svg, (left + right) / 2, bottom + 34, view.axis.name + (frame.unitName ? ` (${frame.unitName})` : ""), LABEL);
}

// Behind a line lies what it averages: the range of each point's steps, or the unsmoothed values.
function drawBackground(layer, { run, points }, frame) {
  const through = (heightOf) => points.map((point) => [frame.x(point.x), frame.y(heightOf(point))]);
  if (points[0].range) {
    const outline = [...through((point) => point.range[0]), ...through((point) => point.range[1]).reverse()];
    add(layer, "path", { d: pathThrough(outline), fill: colorOf(run.number), opacity: 0.14, class: "range" });
  } else if (points.some((point) => point.y !== point.value)) {
    addPath(layer, pathThrough(through((point) => point.value)), colorOf(run.number), 1, { opacity: 0.22 });
  }
}

const addDot = (parent, run, point, frame, r) => add(parent, "circle", { cx: frame.x(point.x), cy: frame.y(point.y), r, fill: colorOf(run.number) });

function drawSeries(svg, chart, series, frame) {
  const { left, right, top, bottom } = frame;
  const clip = add(svg, "clipPath", { id: `clip-${chart.key}` });
  add(clip, "rect", { x: left, y: top, width: right - left, height: bottom - top });
  const behind = add(svg, "g", { "clip-path": `url(#${clip.id})` });
  for (const { run, points } of series) {
    drawBackground(behind, { run, points }, frame);
    addLine(svg, pathThrough(points.map((point) => [frame.x(point.x), frame.y(point.y)])), run, { class: "line" });
    const isMarked = points.length <= (chart.curve === "validation" ? MOST_MARKED_POINTS : 1);
    if (isMarked) for (const point of points) addDot(svg, run, point, frame, 2.6);
  }
}

function showDetails(chart, view, found, event) {
  const isSmoothed = chart.noisy && view.smoothing > 0;
  const headings = ["Run", view.axis.name, chart.title, ...(isSmoothed ? ["Smoothed"] : [])];
  const rows = found.map(({ run, point }) => [
    [keyOf(run), run.name], view.axis.format(point.x), chart.format(point.value), ...(isSmoothed ? [chart.format(point.y)] : []),
  ]);
  const details = byId("details");
  details.replaceChildren(fillTable(element("table"), headings, rows, 1));
  Object.assign(details, { hidden: false }).style.left = 0;
  const fitsRight = event.clientX + 16 + details.offsetWidth <= innerWidth;
  details.style.left = `${Math.max(0, fitsRight ? event.clientX + 16 : event.clientX - 16 - details.offsetWidth)}px`;
  details.style.top = `${clamp(event.clientY + 16, 0, innerHeight - details.offsetHeight)}px`;
}

// Of many runs, only those nearest to the pointer are listed.
function followPointer(svg, chart, series, view, frame) {
  const cursor = add(svg, "g");
  svg.onpointermove = (event) => {
    const box = svg.getBoundingClientRect();
    const [x, y] = [clamp(event.clientX - box.left, frame.left, frame.right), event.clientY - box.top];
    const wanted = frame.across.numberAt((x - frame.left) / (frame.right - frame.left)) * frame.unit;
    const distance = ({ point }) => Math.hypot(frame.x(point.x) - x, frame.y(point.y) - y);
    const found = series.map(({ run, points }) => ({ run, point: nearestTo(wanted, points) }))
      .sort((a, b) => distance(a) - distance(b)).slice(0, MOST_DETAILS).sort((a, b) => b.point.y - a.point.y);
    cursor.replaceChildren();
    addPath(cursor, pathThrough([[x, frame.top], [x, frame.bottom]]), "#8b95a3", 1);
    for (const { run, point } of found) addDot(cursor, run, point, frame, 4);
    showDetails(chart, view, found, event);
  };
  svg.onpointerleave = () => {
    cursor.replaceChildren();
    byId("details").hidden = true;
  };
}

// All charts end at `view.end`, so that they line up.
function drawChart(svg, chart, series, view) {
  svg.replaceChildren();
  svg.onpointermove = null;
  const { width, height } = svg.getBoundingClientRect();
  if (series.length === 0) return addText(svg, width / 2, height / 2, "Nothing to show for these runs and axes", LABEL);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const [unit, unitName] = view.axis.key === "seconds" ? timeUnit(view.end) : [1];
  const across = scaleBetween(0, view.end / unit, Math.max(2, width / 75), unitName ? 0 : 1);
  const heights = heightScale(chart, series, view);
  const frame = {
    left, right, top, bottom, across, heights, unit, unitName,
    x: (number) => left + across.at(number / unit) * (right - left),
    y: (number) => bottom - heights.at(number) * (bottom - top),
  };
  drawAxes(svg, chart, view, frame);
  drawSeries(svg, chart, series, frame);
  return followPointer(svg, chart, series, view, frame);
}
