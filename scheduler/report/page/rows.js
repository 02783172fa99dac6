// The kinds of row in the timeline. Each has a label, a note, a height and the gap below it, and
//   draw(painter, frame)  draws it, and returns the figure for the right margin
//   find(time, frame)     returns what lies there: { details, item }, or null
// A row with `children` is a group, and they follow it while it `isOpen`.
//
// A pixel often holds many kernels. Rows are therefore drawn from sums over each column of pixels,
// so that a worker looks as busy as it was, and the shapes are as few as the pixels.

const LEAST_HEIGHT_FOR_TEXT = 13;
const LABEL_STYLE = { size: 11 };

// Times are rounded, so spans that follow each other may seem to overlap by this much.
const ROUNDING_OVERLAP = 0.002;

// For each color of the palette that is in view, its share of each column's time, summed over the
// lanes. `weightOf` may give an item another weight than 1.
function sumsByColor(lanes, palette, frame, weightOf) {
  const { view, columns } = frame;
  const scale = columns / (view.end - view.start);
  const sums = [];
  for (const lane of lanes)
    lane.forEachIn(view, (segment) => {
      const sum = (sums[palette.places[lane.keys[segment]]] ??= new Float32Array(columns));
      const weight = weightOf ? weightOf(lane.items[lane.owners[segment]]) : 1;
      const from = Math.max((lane.starts[segment] - view.start) * scale, 0);
      const to = Math.min((lane.ends[segment] - view.start) * scale, columns);
      for (let column = Math.floor(from); column < to; column++)
        sum[column] += weight * (Math.min(to, column + 1) - Math.max(from, column));
    });
  return sums;
}

const highestOf = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const formatBusy = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

// Fills each column up to its value. Anything above zero is at least a pixel high.
function drawArea(painter, frame, { top, height }, values, most, color) {
  let [path, last] = [`M${frame.left} ${top + height}`, 0];
  for (let column = 0; column <= frame.columns; column++) {
    const filled = values[column] > 0 ? clamp(Math.round((4 * height * values[column]) / most) / 4, 1, height) : 0;
    if (filled !== last) path += `H${rounded(frame.columnX(column))}V${top + height - filled}`;
    last = filled;
  }
  painter.area(`${path}z`, color);
}

class Row {
  constructor(fields) {
    Object.assign(this, { note: "", gap: 4, lanes: [] }, fields);
  }

  // A bar under the tasks of the critical path.
  drawPath(painter, frame) {
    if (!frame.marksPath) return;
    const thickness = this.height < LEAST_HEIGHT_FOR_TEXT ? 2 : 3;
    for (const lane of this.lanes) {
      const bars = [];
      lane.forEachIn(frame.view, (segment) => {
        if (!lane.items[lane.owners[segment]].isCritical) return;
        const [left, right] = [frame.clippedX(lane.starts[segment]), frame.clippedX(lane.ends[segment])];
        if (left - bars.at(-1)?.right < 0.5) bars.at(-1).right = right;
        else bars.push({ left, right });
      });
      const top = this.top + this.height + Math.min(this.gap, thickness) - thickness;
      for (const { left, right } of bars) painter.rect(left, top, Math.max(right - left, 0.5), thickness, INK);
    }
  }
}

// One worker, thread or link. It has a `palette` unless it shows kernels, and `describe(item, kernel)`.
class LaneRow extends Row {
  draw(painter, frame) {
    const palette = this.palette ?? frame.palette;
    const busy = this.drawColumns(painter, frame, palette);
    this.drawEnds(painter, frame, palette);
    this.drawPath(painter, frame);
    if (this.height >= LEAST_HEIGHT_FOR_TEXT) this.drawLabels(painter, frame, palette);
    return this.palette === ACTIVITY_PALETTE ? "" : formatBusy(busy);
  }

  // A column has the color that took most of its time, and is paler the more of it was idle.
  drawColumns(painter, frame, palette) {
    const SHADES = 4;
    const { columns } = frame;
    const [busy, most, places] = [new Float32Array(columns), new Float32Array(columns), new Int32Array(columns)];
    sumsByColor(this.lanes, palette, frame).forEach((sum, place) => {
      for (let column = 0; column < columns; column++) {
        busy[column] += sum[column];
        if (sum[column] > most[column]) [most[column], places[column]] = [sum[column], place];
      }
    });
    const styleAt = (column) =>
      busy[column] > 0 ? places[column] * SHADES + clamp(Math.round(busy[column] * SHADES), 1, SHADES) - 1 : -1;
    const runs = [];
    for (let first = 0, column = 1; column <= columns; column++) {
      if (styleAt(column) === styleAt(first)) continue;
      if (styleAt(first) >= 0) (runs[styleAt(first)] ??= []).push([frame.columnX(first), frame.columnX(column)]);
      first = column;
    }
    runs.forEach((alike, style) => {
      const color = mix(ROW_COLOR, palette.colors[Math.floor(style / SHADES)], ((style % SHADES) + 1) / SHADES);
      for (const [left, right] of alike) painter.rect(left, this.top, right - left, this.height, color);
    });
    return sumOf(busy, (share) => Math.min(share, 1)) / columns;
  }

  // A line ends each item that is wide enough. It is dark, since a pale one would pass for idle time.
  drawEnds(painter, frame, palette) {
    const [lane] = this.lanes;
    const width = 1 / painter.density;
    const shades = palette.colors.map((color) => mix(color, INK, 0.3));
    lane.forEachIn(frame.view, (segment) => {
      if (lane.owners[segment + 1] === lane.owners[segment]) return;
      const { start, end } = lane.items[lane.owners[segment]];
      if ((end - start) * frame.scale < 4 || end >= frame.view.end) return;
      const left = Math.max(frame.snapped(frame.x(end)) - width, frame.left);
      painter.rect(left, this.top, width, this.height, shades[palette.places[lane.keys[segment]]]);
    });
  }

  // Kernels of one task that follow each other with the same label and color are labelled once.
  drawLabels(painter, frame, palette) {
    const [lane] = this.lanes;
    let run = { start: 0, end: 0 };
    const endRun = () => {
      if ((run.end - run.start) * frame.scale < 24 || !run.label) return;
      const [left, right] = [frame.clippedX(run.start), frame.clippedX(run.end)];
      const room = right - left - 7;
      const text = room > 90 ? cutToFit(run.label, room, LABEL_STYLE) : run.label;
      if (textWidth(text, LABEL_STYLE) > room) return;
      painter.text(text, left + 3, this.top + this.height / 2, { ...LABEL_STYLE, color: inkOn(palette.colors[run.place]) });
    };
    lane.forEachIn(frame.view, (segment) => {
      const [key, owner] = [lane.keys[segment], lane.owners[segment]];
      const [label, place] = [palette.labels[key], palette.places[key]];
      if (owner !== run.owner || label !== run.label || place !== run.place) {
        endRun();
        run = { start: lane.starts[segment], owner, label, place };
      }
      run.end = lane.ends[segment];
    });
    endRun();
  }

  find(time, frame) {
    const [lane] = this.lanes;
    const segment = lane.segmentAt(time, 2 / frame.scale);
    if (segment < 0) return null;
    const item = lane.items[lane.owners[segment]];
    const kernel = { kind: kinds[lane.keys[segment]], time: lane.ends[segment] - lane.starts[segment] };
    return { item, details: this.describe(item, kernel) };
  }
}

// The segments of all the lanes at a time, each as its key and its item.
function segmentsAt(lanes, time) {
  const found = [];
  for (const lane of lanes)
    lane.forEachIn({ start: time, end: time }, (segment) =>
      found.push({ key: lane.keys[segment], item: lane.items[lane.owners[segment]] }));
  return found;
}

// Many workers or threads as one: how many are at work, stacked by color. It is full when all are.
class StackRow extends Row {
  draw(painter, frame) {
    const palette = this.palette ?? frame.palette;
    const layers = [];
    let below = new Float32Array(frame.columns);
    sumsByColor(this.lanes, palette, frame).forEach((sum, place) => {
      below = below.map((value, column) => value + sum[column]);
      layers.unshift([below, palette.colors[place]]);
    });
    for (const [values, color] of layers) drawArea(painter, frame, this, values, this.lanes.length, color);
    if (!this.isOpen) this.drawPath(painter, frame);
    return this.palette ? "" : formatBusy(sumOf(below, (count) => count) / frame.columns / this.lanes.length);
  }

  find(time, frame) {
    const { names, places } = this.palette ?? frame.palette;
    const found = segmentsAt(this.lanes, time);
    const fields = groupBy(found, ({ key }) => names[places[key]]).map(([name, alike]) => [name, formatCount(alike.length)]);
    return { details: { title: `${this.label}: ${found.length} of ${this.lanes.length} at work`, fields } };
  }
}

const rateOf = ({ start, end, bytes }) => (end > start ? bytes / (end - start) : 0);

// Many links as one: the sum of their rates. The row reaches the highest sum at any moment in view,
// which unlike a column's mean does not depend on the size of the screen.
class RateRow extends Row {
  peakIn(view) {
    this.changes ??= this.lanes
      .flatMap((lane) => lane.items.flatMap((item) => [[item.start, rateOf(item)], [item.end, -rateOf(item)]]))
      .sort((a, b) => a[0] - b[0]);
    let [rate, peak, last] = [0, 0, -Infinity];
    for (const [time, change] of this.changes) {
      if (time > view.start && time - last > ROUNDING_OVERLAP && last < view.end) peak = Math.max(peak, rate);
      [rate, last] = [rate + change, time];
    }
    return peak;
  }

  draw(painter, frame) {
    const [rates] = sumsByColor(this.lanes, PLAIN_PALETTE, frame, rateOf);
    if (!rates) return "";
    // A slow transfer may hold tasks up for long, so the time of any is shaded whatever its rate.
    const [counts] = sumsByColor(this.lanes, PLAIN_PALETTE, frame);
    drawArea(painter, frame, this, counts.map(Math.round), 1, CURVE_COLOR);
    const peak = this.peakIn(frame.view);
    drawArea(painter, frame, this, rates, peak, PLAIN_PALETTE.colors[0]);
    return `peak ${formatRate(peak)}`;
  }

  find(time) {
    const found = segmentsAt(this.lanes, time).map(({ item }) => item);
    const fields = [["under way", counted(found.length, "transfer")], ["rate", formatRate(sumOf(found, rateOf))]];
    return { details: { title: this.label, fields } };
  }
}

// An amount over time, or the highest of several `curves`, each { name, times, values }. A column
// shows the highest value within it. The row reaches a little above the peak in view, or to
// `leastScale` if that is more.
class CurveRow extends Row {
  draw(painter, frame) {
    const highest = new Float64Array(frame.columns);
    for (const { times, values } of this.curves)
      for (let column = 0, next = countUpTo(times, frame.view.start); column < frame.columns; column++) {
        highest[column] = Math.max(highest[column], values[next - 1] ?? 0);
        for (const end = frame.timeAt(frame.columnX(column + 1)); times[next] < end; next++)
          highest[column] = Math.max(highest[column], values[next]);
      }
    const most = Math.max(1.1 * highestOf(highest), this.leastScale);
    drawArea(painter, frame, this, highest, most, CURVE_EDGE_COLOR);
    if (this.isOutlined) drawArea(painter, frame, this, highest.map((value) => value - most / this.height), most, CURVE_COLOR);
    return `peak ${this.format(highestOf(highest))}`;
  }

  find(time) {
    const fields = this.curves.map(({ name, times, values }) => [name, this.format(values[countUpTo(times, time) - 1] ?? 0)]);
    return { details: { title: this.label, fields: fields.slice(0, 16) } };
  }
}
