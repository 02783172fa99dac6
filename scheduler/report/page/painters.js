// The timeline is drawn through a painter, so that the screen and a saved picture show the same.
// A text's y is its middle, and a path is in the notation of SVG.

const FONT_FAMILY = "system-ui, 'Helvetica Neue', Arial, sans-serif";
const SVG = "http://www.w3.org/2000/svg";

const fontOf = ({ size = 12, isBold = false }) => `${isBold ? "600 " : ""}${size}px ${FONT_FAMILY}`;
const rounded = (number) => Math.round(number * 100) / 100;
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, style = {}) {
  ruler.font = fontOf(style);
  return ruler.measureText(text).width;
}

function cutToFit(text, width, style) {
  if (textWidth(text, style) <= width) return text;
  let length = Math.min(text.length, Math.floor(width / 3));
  while (length > 0 && textWidth(`${text.slice(0, length)}…`, style) > width) length--;
  return length > 0 ? `${text.slice(0, length)}…` : "";
}

class CanvasPainter {
  // Clears the canvas. Browsers refuse one that is too tall, so such a one gets fewer pixels.
  constructor(canvas, width, height, density) {
    this.density = Math.min(density, 16000 / height);
    canvas.width = Math.round(width * this.density);
    canvas.height = Math.round(height * this.density);
    this.context = canvas.getContext("2d");
    this.context.scale(this.density, this.density);
    this.context.textBaseline = "middle";
  }

  rect(x, y, width, height, color) {
    if (color !== this.color) this.context.fillStyle = this.color = color;
    this.context.fillRect(x, y, width, height);
  }

  area(path, color) {
    this.context.fillStyle = this.color = color;
    this.context.fill(new Path2D(path));
  }

  line(path, color, width, dashes = []) {
    Object.assign(this.context, { strokeStyle: color, lineWidth: width });
    this.context.setLineDash(dashes);
    this.context.stroke(new Path2D(path));
  }

  text(text, x, y, style = {}) {
    this.color = style.color ?? INK;
    Object.assign(this.context, { fillStyle: this.color, font: fontOf(style), textAlign: style.align ?? "start" });
    this.context.fillText(text, x, y);
  }
}

class SvgPainter {
  constructor(width, height, density) {
    this.density = density;
    this.root = document.createElementNS(SVG, "svg");
    for (const [name, value] of Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` }))
      this.root.setAttribute(name, value);
    this.root.setAttribute("font-family", FONT_FAMILY);
    this.rects = [];
  }

  add(tag, attributes) {
    this.endRects();
    const made = this.root.appendChild(document.createElementNS(SVG, tag));
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  }

  // Rectangles of one color that follow each other become one path, which keeps the file small.
  rect(x, y, width, height, color) {
    if (color !== this.color) this.endRects();
    this.color = color;
    this.rects.push(`M${rounded(x)} ${rounded(y)}h${rounded(width)}v${rounded(height)}h${-rounded(width)}z`);
  }

  endRects() {
    const d = this.rects.splice(0).join("");
    if (d) this.add("path", { d, fill: this.color, "shape-rendering": "crispEdges" });
  }

  area(path, color) {
    this.add("path", { d: path, fill: color });
  }

  line(path, color, width, dashes = []) {
    this.add("path", { d: path, fill: "none", stroke: color, "stroke-width": width, "stroke-dasharray": dashes.join(" ") || "none" });
  }

  // XML has no way to write control characters, or half of a surrogate pair.
  text(text, x, y, { size = 12, isBold = false, color = INK, align = "start" } = {}) {
    this.add("text", {
      x: rounded(x),
      y: rounded(y + 0.35 * size),
      fill: color,
      "font-size": size,
      "font-weight": isBold ? 600 : 400,
      "text-anchor": align === "center" ? "middle" : align,
    }).textContent = text.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, " ");
  }

  toString() {
    this.endRects();
    return new XMLSerializer().serializeToString(this.root);
  }
}
