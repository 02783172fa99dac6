// The page's tables and controls. Names only ever become text nodes.

const data = JSON.parse(byId("data").textContent);
const runs = data.runs.map((run, number) => ({ ...run, number, isShown: true }));
for (const { training } of runs) training.steps_per_s = training.step_ms?.map((ms) => (ms > 0 ? 1000 / ms : null));

const hasValues = (chart) => (run) => run[chart.curve][chart.key];
const allCountTokens = runs.every(({ training }) => training.tokens_per_s || !training.step);
const charts = CHARTS.filter((chart) => runs.some(hasValues(chart)) && !(chart.key === "steps_per_s" && allCountTokens));
let axis = AXES[0];

// The first `textColumns` columns are text, and the others numbers. A cell may be a list of nodes.
function fillTable(table, headings, rows, textColumns) {
  const rowOf = (tag) => (cells) => element("tr", "", ...cells.map((cell, c) => element(tag, c < textColumns ? "text" : "", ...[cell].flat())));
  table.replaceChildren(rowOf("th")(headings), ...rows.map(rowOf("td")));
  return table;
}

function listRuns() {
  const columns = [
    ["loss", "Loss", formatLoss],
    ["lr", "Rate", withDigits(3)],
    ["val_loss", "Val loss", formatLoss],
    ["val_accuracy", "Accuracy", formatShare],
    ["best_val_loss", "Best val loss", formatLoss],
    ["best_step", "At step", formatCount],
    ["step_ms", "A step", formatMs],
    ["tokens_per_s", "Tokens/s", formatCount],
    ["mfu", "MFU", formatShare],
    ["tokens_seen", "Tokens", withPrefix],
    ["seconds", "Time", formatDuration],
  ].filter(([key]) => runs.some((run) => run[key] !== null));
  const rows = runs.map((run) => [
    [keyOf(run), run.name],
    element("span", run.state === "diverged" ? "warning" : "", run.state),
    `${formatCount(run.step)} / ${formatCount(run.steps)}`,
    ...columns.map(([key, , format]) => (run[key] === null ? "–" : format(run[key]))),
  ]);
  fillTable(byId("runs"), ["Run", "State", "Step", ...columns.map(([, heading]) => heading)], rows, 2);
}

function listDifferences() {
  const keys = data.differing_options;
  const show = (value) => (typeof value === "boolean" ? (value ? "on" : "off") : [value ?? "–"].flat().join(", "));
  const rows = runs.map((run) => [[keyOf(run), run.name], ...keys.map((key) => show(run.options?.[key]))]);
  fillTable(byId("differences"), ["Run", ...keys.map((key) => key.replaceAll("_", "-"))], rows, Infinity);
  byId("flags").hidden = keys.length === 0;
}

function draw() {
  const shown = runs.filter((run) => run.isShown);
  const end = Math.max(0, ...shown.map((run) => run.training[axis.key]?.at(-1) ?? 0)) || 1;
  const finestThinning = Math.min(...shown.filter((run) => run.step > 0).map((run) => run.training.lines_per_point));
  const view = { axis, end, finestThinning, isLog: byId("log").checked, smoothing: byId("smoothing").valueAsNumber };
  byId("smoothing-value").textContent = view.smoothing.toFixed(2);
  for (const button of byId("axes").querySelectorAll("button")) button.ariaPressed = button.value === axis.key;
  for (const chart of charts) {
    const own = { ...view, isLog: view.isLog && !chart.isShare };
    const series = shown.map((run) => ({ run, points: pointsOf(run, chart, own) }));
    drawChart(byId(`chart-${chart.key}`), chart, series.filter(({ points }) => points.length > 0), own);
  }
}

function addButton(parent, children, choose) {
  const button = element("button", "", ...children);
  button.onclick = () => {
    choose(button);
    draw();
  };
  return parent.appendChild(button);
}

function addControls() {
  for (const choice of AXES.filter(({ key }) => runs.some((run) => run.training[key])))
    addButton(byId("axes"), [choice.name], () => (axis = choice)).value = choice.key;
  for (const run of runs) {
    const button = addButton(byId("legend"), [keyOf(run), run.name], (self) => (self.ariaPressed = run.isShown = !run.isShown));
    Object.assign(button, { ariaPressed: true, title: "Hide or show this run" });
  }
  // A short run is clearest as it is, and a thinned one is already an average.
  const isNoisy = ({ training }) => training.step?.length > 100 && training.lines_per_point < 8;
  byId("smoothing").value = runs.some(isNoisy) ? 0.8 : 0;
  byId("settings").oninput = draw;
}

byId("title").textContent = runs.length === 1 ? runs[0].name : counted(runs.length, "run");
const thinning = Math.max(...runs.map((run) => run.training.lines_per_point));
if (thinning > 1) byId("thinning").textContent = `A point is the mean of up to ${formatCount(thinning)} steps, and the band behind the loss is their range.`;
for (const chart of charts)
  byId("charts").append(element("div", "card", element("h2", "", chart.title), add(null, "svg", { id: `chart-${chart.key}`, class: "plot", role: "img", "aria-label": chart.title })));
listRuns();
listDifferences();
addControls();
draw();
addEventListener("resize", draw);
