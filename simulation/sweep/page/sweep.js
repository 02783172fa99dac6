// The page: its controls, which choose what the figure shows, and the table under it.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const sweeps = data.sweeps.map(describeSweep);
const shownAxes = sweeps.map((_, axis) => axis).filter((axis) => axis !== data.averaged);
const seedCount = data.sweeps[data.averaged]?.values.length ?? 1;
const machines = Object.keys(data.machines).map((name) => shortened(name, 40)).join(", ");

for (const { figures } of data.rows)
  if (figures.lower_bound_ms > 0) figures.over_bound = figures.step_ms / figures.lower_bound_ms;

// A rate is bounded from above by what it would be if a step took its lower bound.
const RATES = ["tokens_per_s", "samples_per_s", "mfu", "gflops"];
function boundOf(figures, metric) {
  if (metric === "step_ms") return figures.lower_bound_ms;
  if (metric === "hours") return figures.hours / figures.over_bound;
  return RATES.includes(metric) ? figures[metric] * figures.over_bound : undefined;
}

// The set-up is one point's, so the swept flags and variables are taken out of it again.
function wordsOfCommand() {
  const swept = data.sweeps.flatMap(({ name }) => name.split(":"));
  const nameIn = (word) => word.match(/^--(?:set=)?([^=]*)/)?.[1];
  const quoted = (word) => (/^[\w=.,:/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const variables = Object.entries(data.setup?.variables ?? {}).filter(([name]) => !swept.includes(name));
  const withoutFolders = (value) => value.replace(/^[/~].*\/(?=.)/, ".../").replaceAll(",", "\\,");
  return [
    ...variables.map(([name, value]) => `${name}=${quoted(value)}`),
    ...(data.setup?.command ?? ["tilegrad", "simulate"]).filter((word) => !swept.includes(nameIn(word))).map(quoted),
    ...data.sweeps.map(({ name, values }) => quoted(`--sweep=${name}=${values.map(withoutFolders).join(",")}`)),
  ];
}

function unitOf(metric) {
  return metricUnit(metric, Math.max(0, ...data.rows.map((row) => row.figures[metric] ?? 0)));
}

function measured(row, metric, unit) {
  if (row.figures[metric] === undefined) return "";
  const deviation = row.deviations[metric];
  const number = row.figures[metric] / unit.size;
  const digits = { minimumSignificantDigits: 4, maximumSignificantDigits: 4 };
  return number.toLocaleString("en-US", Number.isInteger(number) ? {} : digits) + (deviation > 0 ? ` ± ${formatNumber(deviation / unit.size, 2)}` : "");
}

// Every axis that is neither the horizontal one nor that of the series divides the figure into panels.
function panelsOf(metric, across, series) {
  const unit = unitOf(metric);
  const others = shownAxes.filter((axis) => axis !== across && axis !== series);
  const captions = (row, axes) => axes.map((axis) => sweeps[axis].captions[row.places[axis]]).join(", ");
  const panels = new Map();
  for (const row of data.rows) {
    const key = others.map((axis) => row.places[axis]).join();
    if (!panels.has(key)) panels.set(key, { title: captions(row, others), points: [] });
    const point = { place: row.places[across], series: row.places[series] ?? 0 };
    if (row.figures[metric] === undefined) {
      point.failure = row.runs > 0 ? "not known" : row.status;
    } else {
      point.y = row.figures[metric] / unit.size;
      point.spread = row.deviations[metric] / unit.size;
      if (byId("bound").checked) point.bound = boundOf(row.figures, metric) / unit.size;
    }
    point.tip = `${captions(row, shownAxes)}: ${point.failure ?? `${measured(row, metric, unit)} ${unit.name}`}`;
    panels.get(key).points.push(point);
  }
  return [...panels.values()];
}

function currentFigure() {
  const metric = byId("metric").value;
  const [across, series] = [Number(byId("across").value), Number(byId("series").value)];
  byId("x-title").placeholder = sweeps[across].title;
  byId("y-title").placeholder = withUnit(metricName(metric), unitOf(metric).name);
  const title = (id) => byId(id).value || byId(id).placeholder;
  const hasSpread = data.rows.some((row) => row.deviations[metric] !== undefined);
  const fewest = Math.min(...data.rows.map((row) => row.runs || Infinity));
  const seeds = `${fewest < seedCount ? `${fewest} to ` : ""}${seedCount} seeds`;
  return drawFigure({
    across: sweeps[across],
    series: sweeps[series]?.labels ?? [],
    seriesTitle: sweeps[series]?.needsName && sweeps[series].title,
    panels: panelsOf(metric, across, series),
    xTitle: title("x-title"),
    yTitle: title("y-title"),
    xScale: byId("x-scale").value,
    yScale: byId("y-scale").value,
    boundName: RATES.includes(metric) ? "Upper bound" : "Lower bound",
    note: `Simulated${machines ? `: ${shortened(machines, 60)}` : ""}${hasSpread ? `. Mean ± s.d. of ${seeds}` : ""}`,
    command: wordsOfCommand().join(" "),
  });
}

function fillTable() {
  const usual = ["step_ms", "lower_bound_ms", "tokens_per_s", "mfu", "gpu_peak_bytes", byId("metric").value];
  const metrics = [...new Set(usual)].filter((metric) => data.rows.some((row) => metric in row.figures));
  const units = metrics.map(unitOf);
  const table = byId("table");
  table.replaceChildren();
  const addRow = (tag, texts, numbers, remark) => {
    const cell = (className) => (textContent) => Object.assign(document.createElement(tag), { textContent, className });
    table.insertRow().append(...texts.map(cell("text")), ...numbers.map(cell("")), cell("text failure")(remark));
  };
  addRow("th", shownAxes.map((axis) => sweeps[axis].name), metrics.map((metric, m) => withUnit(metricName(metric), units[m].name)), "");
  for (const row of data.rows)
    addRow(
      "td",
      shownAxes.map((axis) => data.sweeps[axis].values[row.places[axis]]),
      metrics.map((metric, m) => measured(row, metric, units[m])),
      row.status === "ok" ? "" : `${row.runs > 0 ? `Only ${row.runs} of the seeds` : capitalized(row.status)}${row.error ? `: ${row.error}` : ""}`,
    );
}

function redraw() {
  const svg = currentFigure();
  svg.style.maxWidth = `${2.7 * svg.viewBox.baseVal.width}px`;
  byId("figure").replaceChildren(svg);
  fillTable();
}

function figureAsFile() {
  return `<?xml version="1.0" encoding="UTF-8"?>\n${new XMLSerializer().serializeToString(currentFigure())}\n`;
}

function save() {
  const href = URL.createObjectURL(new Blob([figureAsFile()], { type: "image/svg+xml" }));
  Object.assign(document.createElement("a"), { href, download: `${byId("metric").value}.svg` }).click();
}

function offerMetrics() {
  const present = new Set(["step_ms", ...data.rows.flatMap((row) => Object.keys(row.figures))]);
  const ordered = new Set([...METRIC_NAMES.keys(), ...present].filter((key) => present.has(key)));
  const groups = new Map([["", byId("metric")]]);
  for (const key of [...ordered].sort((a, b) => a.includes(".") - b.includes("."))) {
    // These tell which steps were measured.
    if (key.startsWith("steps.")) continue;
    const label = key.includes(".") ? capitalized(key.split(".")[0].replaceAll("_", " ")) : "";
    if (!groups.has(label)) groups.set(label, byId("metric").appendChild(Object.assign(document.createElement("optgroup"), { label })));
    groups.get(label).append(new Option(metricName(key), key));
  }
}

// The series cannot be those of the horizontal axis.
function offerSeries() {
  const others = shownAxes.filter((axis) => axis !== Number(byId("across").value));
  byId("series").replaceChildren(...others.map((axis) => new Option(sweeps[axis].words, axis)), new Option("(none)", -1));
  byId("x-scale").disabled = !sweeps[byId("across").value].numbers;
}

byId("title").textContent = `A sweep over ${new Intl.ListFormat("en").format(sweeps.map(({ name }) => name))}`;
byId("source").textContent = `Simulated${machines ? ` on ${machines}` : ""}${data.setup ? `, by tilegrad ${data.setup.tilegrad}` : ""}.`;
for (const textContent of wordsOfCommand()) byId("command").append(Object.assign(document.createElement("span"), { textContent }), " ");
offerMetrics();
byId("across").append(...shownAxes.map((axis) => new Option(sweeps[axis].words, axis)));
offerSeries();
for (const id of ["x-scale", "y-scale"]) byId(id).append(...["automatic", "linear", "logarithmic"].map((name) => new Option(name)));
for (const id of ["across", "series"]) byId(id).parentElement.hidden = shownAxes.length < 2;
byId("controls").addEventListener("input", ({ target }) => {
  if (target.id === "across") offerSeries();
  // A title that was typed belongs to what the axis showed then.
  if (target.id === "across") byId("x-title").value = "";
  if (target.id === "metric") byId("y-title").value = "";
  redraw();
});
byId("save").addEventListener("click", save);
redraw();
