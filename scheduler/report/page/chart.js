// A timeline on a canvas. Times are in microseconds. A track is either
//   { label, height, items: [{ start, end, color, label, isMarked, cuts() }], describe(item) }
// with its items in order, or a curve:
//   { label, height, points: [{ start, value }], color, format(value) }

const GUTTER = 128;
const AXIS_HEIGHT = 36;
const TRACK_GAP = 5;
const MARK_COLOR = "#d1123f";
const SHORTEST_VIEW = 0.05;

function formatTime(microseconds) {
  const size = Math.abs(microseconds);
  const [value, unit] =
    size >= 1e6 ? [microseconds / 1e6, "s"] : size >= 1e3 ? [microseconds / 1e3, "ms"] : [microseconds, "µs"];
  return `${Number(value.toPrecision(3))} ${unit}`;
}

// The place of the last item that starts at or before the time; -1 if there is none.
function lastStartingBy(items, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].start <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

class Chart {
  constructor(canvas, { tracks, steps, whole, onView, onHover }) {
    Object.assign(this, { canvas, tracks, steps, whole, onView, onHover, view: whole });
    this.context = canvas.getContext("2d");
    this.height = AXIS_HEIGHT;
    for (const track of tracks) {
      track.top = this.height;
      track.peak = track.points?.reduce((most, point) => Math.max(most, point.value), 0);
      this.height += track.height + TRACK_GAP;
    }
    canvas.style.height = `${this.height}px`;
    this.listen();
  }

  get scale() {
    return (this.width - GUTTER) / (this.view.end - this.view.start);
  }

  x(time) {
    return GUTTER + (time - this.view.start) * this.scale;
  }

  timeAt(x) {
    return this.view.start + (x - GUTTER) / this.scale;
  }

  show({ start, end }) {
    const { whole } = this;
    const length = Math.max(Math.min(end - start, whole.end - whole.start), SHORTEST_VIEW);
    start = Math.max(Math.min(start, whole.end - length), whole.start);
    this.view = { start, end: start + length };
    this.onView(this.view);
    this.redraw();
  }

  zoom(factor, around = (this.view.start + this.view.end) / 2) {
    const { start, end } = this.view;
    factor = Math.min(factor, (end - start) / SHORTEST_VIEW);
    this.show({ start: around - (around - start) / factor, end: around + (end - around) / factor });
  }

  move(pixels) {
    const shift = pixels / this.scale;
    this.show({ start: this.view.start + shift, end: this.view.end + shift });
  }

  // What lies under the pointer, or within two pixels of it.
  find({ offsetX, offsetY }) {
    const track = this.tracks.find(({ top, height }) => offsetY >= top && offsetY < top + height);
    if (!track || offsetX < GUTTER) return null;
    const time = this.timeAt(offsetX);
    if (track.points) {
      const point = track.points[lastStartingBy(track.points, time)];
      return { details: { title: `${track.label}: ${track.format(point?.value ?? 0)}`, fields: [] } };
    }
    const place = lastStartingBy(track.items, time);
    const slack = 2 / this.scale;
    const item = [track.items[place], track.items[place + 1]].find(
      (near) => near && near.start - slack <= time && time <= near.end + slack,
    );
    return item ? { item, track, details: track.describe(item) } : null;
  }

  hover(found, event) {
    this.hovered = found;
    this.onHover(found?.details, event);
    this.redraw();
  }

  listen() {
    const on = (type, handler) => this.canvas.addEventListener(type, handler, { passive: false });
    on("wheel", (event) => {
      if (event.offsetX < GUTTER) return;
      event.preventDefault();
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(event.deltaX * pixels);
      else this.zoom(Math.exp(-event.deltaY * pixels * 0.003), this.timeAt(event.offsetX));
      this.hover(this.find(event), event);
    });
    on("pointerdown", (event) => {
      this.draggedTo = event.clientX;
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (!this.canvas.hasPointerCapture(event.pointerId)) return this.hover(this.find(event), event);
      this.move(this.draggedTo - event.clientX);
      this.draggedTo = event.clientX;
      return this.hover(null);
    });
    on("pointerleave", () => this.hover(null));
    on("dblclick", (event) => {
      const item = this.find(event)?.item;
      const margin = (item?.end - item?.start) / 20;
      if (item) this.show({ start: item.start - margin, end: item.end + margin });
    });
    on("keydown", (event) => {
      const action = {
        "+": () => this.zoom(2),
        "-": () => this.zoom(0.5),
        ArrowLeft: () => this.move(-100),
        ArrowRight: () => this.move(100),
      }[event.key];
      action?.();
    });
    this.width = this.canvas.clientWidth;
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, context } = this;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    for (const track of this.tracks) this.drawLabel(track);
    context.beginPath();
    context.rect(GUTTER, 0, this.width - GUTTER, this.height);
    context.clip();
    for (const track of this.tracks) {
      context.fillStyle = "#f1f3f6";
      context.fillRect(GUTTER, track.top, this.width - GUTTER, track.height);
      if (track.points) this.drawCurve(track);
      else this.drawItems(track);
    }
    this.drawAxis();
    this.drawSteps();
    if (this.hovered?.item) {
      const [left, right] = this.extent(this.hovered.item);
      context.strokeStyle = "#1c2430";
      context.lineWidth = 2;
      context.strokeRect(left, this.hovered.track.top, right - left, this.hovered.track.height);
    }
  }

  drawLabel(track) {
    const middle = track.top + track.height / 2;
    this.context.fillStyle = "#1c2430";
    this.context.fillText(track.label, 0, track.points ? middle - 7 : middle, GUTTER - 8);
    this.context.fillStyle = "#5d6878";
    if (track.points) this.context.fillText(`up to ${track.format(track.peak)}`, 0, middle + 8, GUTTER - 8);
  }

  extent({ start, end }) {
    const left = Math.max(this.x(start), GUTTER - 2);
    return [left, Math.max(Math.min(this.x(end), this.width + 2), left + 1)];
  }

  // Items within one pixel are skipped by a search, so the cost follows the width and not the count.
  drawItems(track) {
    const { items } = track;
    let place = Math.max(lastStartingBy(items, this.view.start), 0);
    while (place < items.length && items[place].start < this.view.end) {
      const item = items[place];
      const [left, right] = this.extent(item);
      if (item.end > this.view.start) this.drawItem(track, item, left, right - left);
      place = Math.max(place + 1, lastStartingBy(items, this.timeAt(left + 1)));
    }
  }

  drawItem({ top, height }, item, left, width) {
    const { context } = this;
    if (width > 3) width -= 1;
    context.fillStyle = item.color;
    context.fillRect(left, top, width, height);
    if (width > 16 && item.cuts) {
      context.fillStyle = "#0003";
      for (const time of item.cuts()) context.fillRect(Math.round(this.x(time)), top, 1, height / 5);
    }
    if (item.isMarked) {
      context.fillStyle = MARK_COLOR;
      context.fillRect(left, top + height * 0.85, width, height * 0.15);
    }
    const room = Math.floor((width - 8) / 6.8);
    if (room < 4 || height < 14) return;
    context.fillStyle = "#10161f";
    const label = item.label.length > room ? `${item.label.slice(0, room - 1)}…` : item.label;
    context.fillText(label, left + 4, top + height / 2, width - 8);
  }

  // Each column of pixels shows the highest value within it.
  drawCurve({ points, top, height, peak, color }) {
    const { context } = this;
    context.fillStyle = color;
    let next = lastStartingBy(points, this.view.start) + 1;
    for (let x = GUTTER; x < this.width; x++) {
      let highest = points[next - 1]?.value ?? 0;
      for (const end = this.timeAt(x + 1); next < points.length && points[next].start < end; next++)
        highest = Math.max(highest, points[next].value);
      const filled = (highest / (peak || 1)) * (height - 2);
      context.fillRect(x, top + height - filled, 1, filled);
    }
  }

  drawAxis() {
    const { context, view, whole } = this;
    const least = 110 / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const spacing = [1, 2, 5, 10].map((times) => times * power).find((size) => size >= least);
    const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(spacing)), 0), 9);
    const first = Math.ceil((view.start - whole.start) / spacing);
    context.fillStyle = "#5d6878";
    for (let count = 0; count < this.width / 100; count++) {
      const since = (first + count) * spacing;
      const x = Math.round(this.x(whole.start + since));
      context.fillRect(x, 0, 1, 14);
      context.fillText(`${(since / 1e3).toFixed(decimals)} ms`, x + 4, 7);
    }
  }

  drawSteps() {
    const { context, steps } = this;
    for (let place = Math.max(lastStartingBy(steps, this.view.start), 0); place < steps.length; place++) {
      if (steps[place].start > this.view.end) break;
      const [left, right] = this.extent(steps[place]);
      if (right - left < 12) continue;
      context.fillStyle = "#1c243055";
      context.fillRect(Math.round(left), 18, 1, this.height - 18 - TRACK_GAP);
      context.fillStyle = "#1c2430";
      if (right - left > 70) context.fillText(steps[place].label, Math.max(left, GUTTER) + 4, 26);
    }
  }
}
