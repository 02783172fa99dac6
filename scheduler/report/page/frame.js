// One drawing of the timeline: where its rows and times lie, and all that surrounds the rows.

const AXIS_HEIGHT = 40;
const RIGHT_MARGIN = 104;
const WIDEST_GUTTER = 230;
const LEAST_PITCH_FOR_LABELS = 11;
const SECTION_GAP = 8;
const INDENT = 13;
const NOTE_STYLE = { size: 11, color: FAINT };

const hasTwoLines = (row) => row.height >= 26 && row.note !== "";
const withDescendants = (rows) => rows.flatMap((row) => [row, ...withDescendants(row.children ?? [])]);

// Closed groups count too, so that opening one moves nothing sideways.
function gutterFor(sections) {
  const widths = withDescendants(sections.flat()).map((row) => {
    const [label, note] = [textWidth(row.label), textWidth(row.note, NOTE_STYLE)];
    return hasTwoLines(row) ? Math.max(label, note) : label + 6 + note;
  });
  return Math.min(Math.ceil(highestOf(widths)) + 2 * INDENT + 6, WIDEST_GUTTER);
}

class Frame {
  // `chart` has the sections, the steps, the view and the colors. The drawing starts at `top`.
  constructor({ sections, gutter, steps, whole, view, palette, marksPath, isPicture }, width, top = 0) {
    Object.assign(this, { steps, whole, view, palette, marksPath, isPicture, width, top, rows: [] });
    this.left = Math.min(gutter, Math.floor(width / 3));
    this.right = Math.max(width - RIGHT_MARGIN, this.left + 1);
    this.scale = (this.right - this.left) / (view.end - view.start);
    this.bottom = top + AXIS_HEIGHT;
    for (const rows of sections) {
      this.place(rows, 0);
      this.bottom += SECTION_GAP;
    }
    this.bottom -= SECTION_GAP;
  }

  place(rows, depth) {
    for (const row of rows) {
      this.rows.push(Object.assign(row, { top: this.bottom, depth }));
      this.bottom += row.height + row.gap;
      if (!row.isOpen) continue;
      this.place(row.children, depth + 1);
      this.bottom += 3;
    }
  }

  x(time) {
    return this.left + (time - this.view.start) * this.scale;
  }

  clippedX(time) {
    return clamp(this.x(time), this.left, this.right);
  }

  timeAt(x) {
    return this.view.start + (x - this.left) / this.scale;
  }

  columnX(column) {
    return this.left + (column * (this.right - this.left)) / this.columns;
  }

  // The nearest edge of a column.
  snapped(x) {
    return this.columnX(Math.round(((x - this.left) / (this.right - this.left)) * this.columns));
  }

  rowAt(y) {
    return this.rows.find(({ top, height, gap }) => y >= top && y < top + height + gap);
  }

  draw(painter) {
    this.columns = Math.ceil((this.right - this.left) * painter.density);
    // Rows too thin for a label each have one now and then, like the ticks of an axis.
    let freeFrom = 0;
    for (const row of this.rows) {
      painter.rect(this.left, row.top, this.right - this.left, row.height, ROW_COLOR);
      const figure = row.draw(painter, this);
      const middle = row.top + row.height / 2;
      const pitch = row.height + row.gap;
      const isThin = pitch < LEAST_PITCH_FOR_LABELS;
      if (isThin && middle < freeFrom) continue;
      freeFrom = middle + (isThin ? 4 * pitch : LEAST_PITCH_FOR_LABELS);
      this.drawLabel(painter, row, middle);
      if (!isThin) painter.text(figure, this.right + 8, middle, NOTE_STYLE);
    }
    this.drawAxis(painter);
    this.drawSteps(painter);
  }

  drawLabel(painter, row, middle) {
    const x = INDENT * (Math.min(row.depth, 1) + 1);
    const room = this.left - x - 6;
    const y = hasTwoLines(row) ? middle - 6 : middle;
    if (row.children && !this.isPicture) painter.area(row.isOpen ? `M${x - 12} ${y - 3}h8l-4 6z` : `M${x - 11} ${y - 4.5}v8l6 -4z`, FAINT);
    const style = row.depth > 0 ? { size: 11 } : {};
    const label = cutToFit(row.label, room, style);
    painter.text(label, x, y, style);
    const indent = hasTwoLines(row) ? 0 : textWidth(label, style) + 6;
    const note = cutToFit(row.note, room - indent, NOTE_STYLE);
    if (note) painter.text(note, x + indent, hasTwoLines(row) ? middle + 7 : middle, NOTE_STYLE);
  }

  // Times count from the start of a step while the view lies within it, and else from that of the trace.
  drawAxis(painter) {
    const { view, top } = this;
    const slack = 1 / this.scale;
    const step = this.steps.find(({ start, end }) => start - slack <= view.start && view.end <= end + slack);
    const origin = (step ?? this.whole).start;
    const least = 90 / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const spacing = [1, 2, 5, 10].map((times) => times * power).find((size) => size >= least);
    const reach = view.end - origin;
    const [unit, size] = reach >= 2e6 && spacing >= 1e4 ? ["s", 1e6] : reach >= 2e3 ? ["ms", 1e3] : ["µs", 1];
    const decimals = clamp(Math.round(Math.log10(size)) - Math.floor(Math.log10(spacing)), 0, 9);
    const first = Math.ceil((view.start - origin - slack) / spacing);
    for (let count = 0; count <= (this.right - this.left) / 90; count++) {
      const since = Math.max(first + count, 0) * spacing;
      const x = Math.round(this.x(origin + since));
      if (x > this.right) break;
      painter.rect(x, top + AXIS_HEIGHT - 7, 1, 5, FAINT);
      painter.text(`${(since / size).toFixed(decimals)} ${unit}`, x, top + AXIS_HEIGHT - 16, { ...NOTE_STYLE, align: "center" });
    }
    painter.text("busy", this.right + 8, top + 7, NOTE_STYLE);
  }

  drawSteps(painter) {
    for (const step of this.steps) {
      const [left, right] = [this.clippedX(step.start), this.clippedX(step.end)];
      if (right - left < 12) continue;
      if (left > this.left) painter.line(`M${Math.round(left) + 0.5} ${this.top + AXIS_HEIGHT}V${this.bottom}`, INK, 1, [3, 3]);
      painter.rect(left + 1, this.top + 14, right - left - 2, 1, "#c4cbd5");
      const name = [`step ${step.number}, ${formatTime(step.end - step.start)}`, `step ${step.number}`]
        .find((text) => textWidth(text, NOTE_STYLE) < right - left - 8);
      if (name) painter.text(name, (left + right) / 2, this.top + 7, { size: 11, align: "center" });
    }
  }

  // The row in which a task is seen: its worker's, or that of the closed group.
  rowOf(task) {
    return this.rows.findLast((row) => row.lanes.includes(workers[task.worker].lane));
  }

  // Outlines an item and, if it is a task, joins it to those that it waited for.
  drawSelection(painter, row, item) {
    const outline = ({ top, height }, { start, end }, width) => {
      if (end < this.view.start || start > this.view.end) return;
      painter.line(`M${this.clippedX(start)} ${top}H${this.clippedX(end)}v${height}H${this.clippedX(start)}z`, INK, width);
    };
    outline(row, item, 2);
    const [x, y] = [this.clippedX(item.start), row.top + row.height / 2];
    for (const { task, isReuse } of item.dependencies ?? []) {
      const from = this.rowOf(task);
      const [fromX, fromY] = [this.clippedX(task.end), from.top + from.height / 2];
      const path = `M${fromX} ${fromY}C${fromX + 24} ${fromY} ${x - 24} ${y} ${x} ${y}`;
      outline(from, task, 1);
      painter.line(path, "#ffffff", 3.5);
      painter.line(path, INK, 1.5, isReuse ? [4, 3] : []);
    }
  }
}
