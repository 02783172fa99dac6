// Fills the page from its data. Names only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { report, texts } = data;

const PHASE_COLORS = new Map([["forward", "#8fbdf0"], ["backward", "#f5bd78"], ["optimizer", "#92d3a9"]]);
const ACTIVITY_COLORS = {
  record: "#c3b1e8",
  capture: "#a58be0",
  plan: "#e79ac4",
  submit: "#8a6fd1",
  wait: "#e2e6ec",
  trace: "#b5bcc7",
};
const CAUSES = [
  ["busy_ms", "busy", "#4d8fd9"],
  ["no_ready_task_ms", "no ready task", "#c9d0da"],
  ["waiting_for_data_ms", "waiting for data", "#3fb5b0"],
  ["waiting_for_submission_ms", "waiting for submission", "#8a6fd1"],
  ["runtime_overhead_ms", "runtime overhead", "#e8833a"],
];
const MOST_ROWS = 200;
const MOST_KERNELS = 6;

const byId = (id) => document.getElementById(id);
const byStart = (a, b) => a.start - b.start;
const orUnknown = (format) => (value) => (value === null ? "n/a" : format(value));
const formatMs = orUnknown((ms) => formatTime(ms * 1e3));
const formatShare = orUnknown((share) => `${(100 * share).toFixed(1)}%`);
const formatNumber = orUnknown((number) => number.toFixed(number < 10 ? 2 : 1));
const formatCount = (count) => Math.round(count).toLocaleString("en");
const formatText = (text) => text || "–";

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** unit).toPrecision(3))} ${units[unit]}`;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return [...groups];
}

function fillLegend(id, entries) {
  for (const [name, color] of entries) {
    const swatch = element("span", "swatch");
    swatch.style.background = color;
    byId(id).append(element("span", "", swatch, name));
  }
}

function showSummary() {
  const { steps, ops: [op = { name: "nothing", share: 0 }] } = report;
  document.title = byId("title").textContent = report.trace;
  const covered = steps.warm_up ? `steps ${steps.first} to ${steps.last}, after the warm-up` : "one step";
  byId("source").append(
    element("span", report.hardware === "real" ? "" : "warning", `${report.hardware} hardware`),
    ["", report.cpu, `scheduler ${report.scheduler}`, covered].join(" · "),
  );
  const figures = [
    ["Step time", formatMs(report.step_ms), `from ${formatMs(steps.shortest_ms)} to ${formatMs(steps.longest_ms)}`],
    ["Lower bound", formatMs(report.lower_bound_ms),
      `dependencies ${formatMs(report.chain_ms)}, work ${formatMs(report.work_ms)}`],
    ["Workers busy", formatShare(report.busy_share), `${formatShare(op.share)} of it in ${op.name}`],
    ["Tasks in a step", formatCount(report.tasks), `${formatMs(report.mean_task_ms)} on average`],
  ];
  for (const [name, value, note] of figures)
    byId("figures").append(
      element("div", "card", element("p", "", name), element("p", "figure", value), element("p", "note", note)),
    );
  for (const loss of report.losses.slice(0, 3))
    byId("losses").append(
      element("div", "card",
        element("h2", "", `${formatMs(loss.ms)} lost, ${formatShare(loss.share)} of the step`),
        element("p", "", loss.what),
        element("p", "note", loss.advice && `Try ${loss.advice}`)),
    );
}

function showWorkers() {
  fillLegend("causes", CAUSES.map(([, name, color]) => [name, color]));
  for (const worker of report.workers) {
    const parts = CAUSES.map(([key, name, color]) => {
      const part = element("div");
      part.style.background = color;
      part.style.width = `${(100 * worker[key]) / report.step_ms}%`;
      part.title = `${name}: ${formatMs(worker[key])}`;
      return part;
    });
    byId("workers").append(
      element("span", "", worker.name),
      element("div", "split", ...parts),
      element("span", "note", `${formatShare(worker.busy_ms / report.step_ms)} busy`),
    );
  }
}

function showTable(title, rows, columns) {
  if (rows.length === 0) return;
  const line = (tag, textOf) =>
    element("tr", "", ...columns.map((column) => element(tag, column[2] === formatText ? "text" : "", textOf(column))));
  const body = rows.slice(0, MOST_ROWS).map((row) => line("td", ([key, , format]) => format(row[key])));
  const table = element("table", "", line("th", ([, heading]) => heading), ...body);
  const heading = rows.length > MOST_ROWS ? `${title} (the first ${MOST_ROWS} of ${rows.length})` : title;
  byId("tables").append(element("div", "card", element("h2", "", heading), table));
}

function showTables() {
  for (const [key, name] of [["ops", "op"], ["modules", "module"], ["phases", "phase"]])
    showTable(`Time by ${name}`, report[key], [
      ["name", name, formatText],
      ["kernels", "kernels", formatCount],
      ["ms", "time", formatMs],
      ["share", "share", formatShare],
      ["critical_ms", "on the critical path", formatMs],
      ["gflops", "GFLOP/s", formatNumber],
      ["gb_per_s", "GB/s", formatNumber],
      ["utilization", "of peak", formatShare],
      ["predicted_ms", "predicted", formatMs],
      ["measured_over_predicted", "ratio", formatNumber],
    ]);
  showTable("Transfers", report.transfers, [
    ["from", "from", formatText],
    ["to", "to", formatText],
    ["count", "count", formatCount],
    ["bytes", "size", formatBytes],
    ["ms", "time", formatMs],
    ["hidden_ms", "hidden", formatMs],
  ]);
  showTable(`Critical path in step ${report.steps.median}`, report.critical_path, [
    ["name", "task", formatText],
    ["module", "module", formatText],
    ["worker", "worker", formatText],
    ["start_ms", "start", formatMs],
    ["ms", "time", formatMs],
  ]);
}

class Task {
  constructor([start, end, id, step, worker, name, module, phase, tile, submit, ready, flops, bytes,
    predicted, isCritical, kernelList, ...kernelTimes]) {
    Object.assign(this, { start, end, id, step, worker, submit, ready, flops, bytes, predicted, kernelTimes });
    [this.label, this.module, this.phase, this.tile] = [name, module, phase, tile].map((place) => texts[place]);
    this.kernels = data.kernelLists[kernelList] ?? [];
    this.color = PHASE_COLORS.get(this.phase) ?? "#b5bcc7";
    this.isMarked = isCritical;
  }

  cuts() {
    let time = this.start;
    return this.kernelTimes.slice(0, -1).map((length) => (time += length));
  }

  describe() {
    const length = this.end - this.start;
    const rate = (amount, unit) => (length > 0 ? `${formatNumber(amount / length / 1e3)} ${unit}` : "n/a");
    const longest = this.kernels
      .map(([op, module], k) => [this.kernelTimes[k], [texts[op], texts[module]].filter(Boolean).join(" in ")])
      .sort((a, b) => b[0] - a[0])
      .slice(0, this.kernels.length > 1 ? MOST_KERNELS : 0);
    const fields = [
      ["task", `${this.id} of step ${this.step}${this.isMarked ? ", on the critical path" : ""}`],
      ["module", formatText(this.module)],
      ["phase", formatText(this.phase)],
      ["tile", formatText(this.tile)],
      ["worker", report.workers[this.worker].name],
      ["time", `${formatTime(length)}, predicted ${formatTime(this.predicted)}`],
      ["rates", `${rate(this.flops, "GFLOP/s")}, ${rate(this.bytes, "GB/s")}`],
      ["waited", `${formatTime(this.start - this.submit)} since submitted, ${formatTime(this.start - this.ready)} since ready`],
      ...longest.map(([time, name], k) => [k === 0 ? "kernels" : "", `${formatTime(time)}  ${name}`]),
    ];
    return { title: this.label, fields };
  }
}

function readyCounts(tasks) {
  const sorted = (timeOf) => Float64Array.from(tasks, timeOf).sort();
  const [readies, starts] = [sorted((task) => Math.min(task.ready, task.start)), sorted((task) => task.start)];
  const points = [];
  for (let [ready, started] = [0, 0]; started < starts.length; ) {
    const start = readies[ready] <= starts[started] ? readies[ready++] : starts[started++];
    if (points.at(-1)?.start === start) points.pop();
    points.push({ start, value: ready - started });
  }
  return points;
}

function makeTracks() {
  const tasks = data.tasks.map((row) => new Task(row)).sort(byStart);
  const tasksOf = new Map(groupBy(tasks, (task) => task.worker));
  const height = Math.max(Math.min(Math.floor(420 / report.workers.length), 44), 11);
  const describeSpan = (span) => ({ title: span.label, fields: [["time", formatTime(span.end - span.start)]] });
  const spans = (label, items) => ({ label, height: 18, items: items.sort(byStart), describe: describeSpan });
  const curve = (label, points, color, format) => ({ label, height: 40, points, color, format });
  return [
    ...report.workers.map(({ name }, w) => (
      { label: name, height, items: tasksOf.get(w) ?? [], describe: (task) => task.describe() })),
    ...groupBy(data.program, ([, , thread]) => thread).map(([thread, rows]) =>
      spans(thread ? `program, thread ${thread}` : "program",
        rows.map(([start, end, , label]) => ({ start, end, label, color: ACTIVITY_COLORS[label] })))),
    ...groupBy(data.transfers, ([, , from, to]) => `${texts[from]} → ${texts[to]}`).map(([link, rows]) =>
      spans(link, rows.map(([start, end, , , bytes]) => ({ start, end, label: formatBytes(bytes), color: "#7fd0cc" })))),
    curve("ready tasks", readyCounts(tasks), "#8793a5", formatCount),
    ...groupBy(data.memory, ([, memory]) => memory).map(([memory, rows]) =>
      curve(`${texts[memory]} memory`, rows.map(([start, , value]) => ({ start, value })).sort(byStart), "#b9cde6",
        formatBytes)),
  ];
}

function showDetails(details, event) {
  const box = byId("details");
  box.hidden = !details;
  if (!details) return;
  const fields = details.fields.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  box.replaceChildren(element("strong", "", details.title), element("dl", "", ...fields));
  box.style.left = box.style.top = "0";
  const place = (pointer, size, room) => Math.max(pointer + 16 + size < room ? pointer + 16 : pointer - 12 - size, 0);
  const [left, top] = [place(event.clientX, box.offsetWidth, innerWidth), place(event.clientY, box.offsetHeight, innerHeight)];
  Object.assign(box.style, { left: `${left}px`, top: `${top}px` });
}

function showTimeline() {
  const steps = data.steps.map(([start, end, number]) => ({ start, end, number, label: `step ${number}` }));
  const whole = { start: data.span[0], end: data.span[1] };
  const median = steps.find((step) => step.number === report.steps.median) ?? steps[steps.length >> 1] ?? whole;
  const margin = (median.end - median.start) / 15;
  const chart = new Chart(byId("chart"), {
    tracks: makeTracks(),
    steps,
    whole,
    onView: ({ start, end }) => (byId("range").textContent = `${formatTime(end - start)} in view`),
    onHover: showDetails,
  });
  const showStep = () => chart.show({ start: median.start - margin, end: median.end + margin });
  byId("zoom-in").onclick = () => chart.zoom(2);
  byId("zoom-out").onclick = () => chart.zoom(0.5);
  byId("show-all").onclick = () => chart.show(whole);
  byId("show-step").onclick = showStep;
  fillLegend("legend", [...PHASE_COLORS, ["critical path", MARK_COLOR]]);
  if (data.tasks.length < data.taskCount)
    byId("hint").append(` ${formatCount(data.tasks.length)} of ${formatCount(data.taskCount)} tasks are drawn.`);
  showStep();
  return chart;
}

showSummary();
showWorkers();
showTables();
const chart = showTimeline();
