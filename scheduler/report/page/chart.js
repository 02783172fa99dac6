// The timeline on the screen: its view, and what the pointer and the keys do. What is pointed at is
// drawn on an overlay, so that moving the pointer does not draw the rows again.

const SHORTEST_VIEW = 0.05;

// Its owner sets `palette` and `marksPath`, and then calls update().
class Chart {
  constructor(canvas, overlay, { sections, steps, whole, onView, onHover }) {
    Object.assign(this, { canvas, overlay, sections, steps, whole, onView, onHover });
    this.gutter = gutterFor(sections);
    this.show(whole);
    this.listen();
  }

  show({ start, end }) {
    const { whole } = this;
    const length = Math.max(Math.min(end - start, whole.end - whole.start), SHORTEST_VIEW);
    start = Math.max(Math.min(start, whole.end - length), whole.start);
    this.view = { start, end: start + length };
    this.onView(this.view);
    this.update();
  }

  zoom(factor, around = (this.view.start + this.view.end) / 2) {
    const { start, end } = this.view;
    factor = Math.min(factor, (end - start) / SHORTEST_VIEW);
    this.show({ start: around - (around - start) / factor, end: around + (end - around) / factor });
  }

  move(pixels) {
    const shift = pixels / this.frame.scale;
    this.show({ start: this.view.start + shift, end: this.view.end + shift });
  }

  get groups() {
    return withDescendants(this.sections.flat()).filter((row) => row.children);
  }

  // Lays the rows out at once, and draws them before the screen is next refreshed.
  update() {
    this.frame = new Frame(this, this.canvas.clientWidth);
    this.canvas.style.height = `${this.frame.bottom}px`;
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      this.draw();
    });
  }

  painterOn(canvas) {
    return new CanvasPainter(canvas, this.frame.width, this.frame.bottom, devicePixelRatio);
  }

  draw() {
    this.frame.draw(this.painterOn(this.canvas));
    this.drawOverlay();
  }

  drawOverlay() {
    const { row, item } = this.hovered ?? {};
    this.overlay.hidden = !item;
    if (item) this.frame.drawSelection(this.painterOn(this.overlay), row, item);
  }

  // What lies under the pointer, or within two pixels of it.
  find({ offsetX, offsetY }) {
    const { frame } = this;
    const row = frame.rowAt(offsetY);
    if (!row || offsetX > frame.right) return null;
    if (offsetX >= frame.left) return { row, ...row.find(frame.timeAt(offsetX), frame) };
    return { row, isOnLabel: true };
  }

  groupAt(event) {
    const found = this.find(event);
    return found?.isOnLabel && found.row.children ? found.row : null;
  }

  hover(found, event) {
    const isNew = found?.item !== this.hovered?.item;
    this.hovered = found;
    this.onHover(found?.details, event);
    this.canvas.style.cursor = !found?.isOnLabel ? "" : found.row.children ? "pointer" : "default";
    if (isNew) this.drawOverlay();
  }

  listen() {
    const on = (type, handler) => this.canvas.addEventListener(type, handler, { passive: false });
    on("wheel", (event) => {
      if (event.offsetX < this.frame.left || event.offsetX > this.frame.right) return;
      event.preventDefault();
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(event.deltaX * pixels);
      else this.zoom(Math.exp(-event.deltaY * pixels * 0.003), this.frame.timeAt(event.offsetX));
      this.hover(this.find(event), event);
    });
    on("pointerdown", (event) => {
      const group = this.groupAt(event);
      if (group) {
        group.isOpen = !group.isOpen;
        this.update();
        return;
      }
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
    new ResizeObserver(() => {
      if (this.canvas.clientWidth !== this.frame.width) this.update();
    }).observe(this.canvas);
  }
}
