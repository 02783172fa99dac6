// Saves the timeline as it is seen, under a caption and the legend. The caption says what hardware
// the trace is from, since a picture travels without its page.

const PICTURE_MARGIN = 12;
const LEGEND_LINE = 18;
const PICTURE_DENSITY = 2;

// An idle worker is worth seeing, but a link, a memory or an allocator that went unused is not.
function showsAnything(row, view) {
  let count = row.curves?.filter(({ values }) => highestOf(values) > 0).length ?? 0;
  for (const lane of row.lanes) lane.forEachIn(view, () => count++);
  return count > 0;
}

// `painterOf(width, height)` makes the painter, which is returned.
function drawPicture(chart, painterOf) {
  const { width } = chart.frame;
  const room = width - 2 * PICTURE_MARGIN;
  const legend = layOutLegend(chart, room);
  const legendTop = PICTURE_MARGIN + 32;
  const [workerSection, ...others] = chart.sections;
  const sections = [workerSection, ...others.map((rows) => rows.filter((row) => showsAnything(row, chart.view)))];
  const frame = new Frame({ ...chart, sections, isPicture: true }, width, legendTop + (legend.at(-1).line + 1) * LEGEND_LINE);
  const painter = painterOf(width, frame.bottom + PICTURE_MARGIN);
  painter.rect(0, 0, width, frame.bottom + PICTURE_MARGIN, "#ffffff");
  const style = { size: 14, isBold: true };
  const caption = [`${report.hardware} hardware`, ...sourceWords()].join(" · ");
  painter.text(cutToFit(caption, room, style), PICTURE_MARGIN, PICTURE_MARGIN + 8, style);
  for (const { name, color, isBar, swatch, x, line } of legend) {
    const [left, middle, height] = [PICTURE_MARGIN + x, legendTop + line * LEGEND_LINE, isBar ? 3 : 11];
    if (color) painter.rect(left, middle - height / 2, swatch, height, color);
    if (name) painter.text(name, left + swatch + 5, middle);
  }
  frame.draw(painter);
  // The rows hold their places, and must have those of the screen again.
  chart.update();
  return painter;
}

function download(blob, extension) {
  const link = element("a");
  link.download = `${report.trace.split("/").at(-1).replace(/\.json(\.gz)?$/, "")}.${extension}`;
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function savePng(chart) {
  const canvas = element("canvas");
  drawPicture(chart, (width, height) => new CanvasPainter(canvas, width, height, PICTURE_DENSITY));
  canvas.toBlob((blob) => download(blob, "png"));
}

function saveSvg(chart) {
  const painter = drawPicture(chart, (width, height) => new SvgPainter(width, height, PICTURE_DENSITY));
  download(new Blob([painter.toString()], { type: "image/svg+xml" }), "svg");
}
