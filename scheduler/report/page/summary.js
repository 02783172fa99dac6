// The parts of the page that show the report's figures: the headline, the losses, each worker's
// time, the tables and the set-up.

const CAUSES = [
  ["busy_ms", "busy", "#0072b2"],
  ["no_ready_task_ms", "no ready task", "#d3d8e0"],
  ["waiting_for_data_ms", "waiting for data", "#56b4e9"],
  ["waiting_for_submission_ms", "waiting for submission", "#cc79a7"],
  ["runtime_overhead_ms", "runtime overhead", "#d55e00"],
];
const MOST_ROWS = 200;
const LARGE_LOSS = 0.05;

// The machine and the policy, as in ["8 × NVIDIA H100", "policy dmdas"]. Idle cores are left out.
function sourceWords() {
  const shown = pools.filter((pool) => pool.isGpu || pool.used.length > 0);
  // A trace knows the cores of the first rank only, and an old one has their name only in its header.
  const isRemote = ({ device }) => /^rank [1-9]/.test(device.name);
  const nameOf = (pool) => pool.device.model || (pool.isGpu ? "" : isRemote(pool) ? "other ranks" : report.cpu);
  const hardware = groupBy(shown, (pool) => `${pool.isGpu} ${nameOf(pool)}`).map(([, alike]) => {
    const [count, name] = [sumOf(alike, (pool) => pool.members.length), nameOf(alike[0])];
    if (!name) return counted(count, nounOf(alike[0]));
    return !alike[0].isGpu ? `${counted(count, "core")} of ${name}` : count > 1 ? `${count} × ${name}` : name;
  });
  return [hardware.join(", "), rankCount > 1 && `${rankCount} ranks`, report.scheduler && `policy ${report.scheduler}`].filter(Boolean);
}

function showSummary() {
  const { steps, ops: [op = { name: "nothing", share: 0 }] } = report;
  document.title = byId("title").textContent = report.trace;
  const range = steps.first === steps.last ? `step ${steps.first}` : `steps ${steps.first} to ${steps.last}`;
  byId("source").append(
    element("span", report.hardware === "real" ? "" : "warning", `${report.hardware} hardware`),
    ["", ...sourceWords(), steps.warm_up ? `${range}, after the warm-up` : "one step"].join(" · "),
  );
  byId("command").textContent = commandLine();
  const figures = [
    ["Step time", formatMs(report.step_ms),
      steps.count > 1 ? `from ${formatMs(steps.shortest_ms)} to ${formatMs(steps.longest_ms)}` : "of one step"],
    ["Lower bound", formatMs(report.lower_bound_ms),
      `dependencies ${formatMs(report.chain_ms)}, work ${formatMs(report.work_ms)}`],
    ["Critical path", formatMs(report.critical_path_ms), "a step's longest chain of tasks"],
    ["Workers busy", formatShare(report.busy_share), `${formatShare(op.share)} of it in ${op.name}`],
    ["Tasks in a step", formatCount(report.tasks), `${formatMs(report.mean_task_ms)} on average`],
  ];
  for (const [name, value, note] of figures)
    byId("figures").append(
      element("div", "card", element("p", "", name), element("p", "figure", value), element("p", "note", note)),
    );
  for (const loss of report.losses.slice(0, 3))
    byId("losses").append(
      element("div", loss.share >= LARGE_LOSS ? "card large" : "card",
        element("h2", "", `${formatMs(loss.ms)} lost, ${formatShare(loss.share)} of the step`),
        element("p", "", loss.what),
        loss.advice ? element("p", "note", `Try ${loss.advice}`) : ""),
    );
}

// A bar of the mean time of some workers.
function timeBar(tag, name, note, members) {
  const meanOf = (key) => sumOf(members, (worker) => worker[key]) / members.length;
  const parts = CAUSES.map(([key, cause, color]) => {
    const part = element("span");
    part.style.background = color;
    part.style.width = `${(100 * meanOf(key)) / report.step_ms}%`;
    part.title = `${cause}: ${formatMs(meanOf(key))}`;
    return part;
  });
  return element(tag, "worker",
    element("span", "name", name, " ", element("span", "note", note)),
    element("span", "split", ...parts),
    element("span", "note", `${formatShare(meanOf("busy_ms") / report.step_ms)} busy`));
}

// Workers are folded as in the timeline.
function showWorkers() {
  byId("causes").append(...CAUSES.map(([, name, color]) => element("span", "", swatchOf(color), name)));
  for (const pool of pools) {
    const model = pool.isGpu ? shortModel(pool.device) : "";
    const bars = (members) => members.map((worker) => timeBar("div", worker.name, model, [worker]));
    const folded = (name, note, members) => element("details", "", timeBar("summary", name, note, members), ...bars(members));
    if (isGrouped(pool)) {
      byId("workers").append(folded(coresLabel(pool), "their mean", pool.members));
      continue;
    }
    byId("workers").append(...bars(unfolded(pool)));
    if (pool.idle.length > 1) byId("workers").append(folded(idleLabel(pool), model, pool.idle));
  }
}

function addCard(title, content, isOpen) {
  const card = element("details", "card", element("summary", "", element("h2", "", title)), element("div", "scrolls", content));
  card.open = isOpen;
  byId("tables").append(card);
}

// A column in which nothing is known is left out.
function showTable(title, rows, offered, isOpen = false) {
  if (rows.length === 0) return;
  const columns = offered.filter(([key]) => rows.some((row) => row[key] !== null));
  const line = (tag, textOf) =>
    element("tr", "", ...columns.map((column) => element(tag, column[2] === formatText ? "text" : "", textOf(column))));
  const body = rows.slice(0, MOST_ROWS).map((row) => line("td", ([key, , format]) => format(row[key])));
  const heading = rows.length > MOST_ROWS ? `${title} (the first ${MOST_ROWS} of ${formatCount(rows.length)})` : title;
  addCard(heading, element("table", "", line("th", ([, name]) => name), ...body), isOpen);
}

function showTransfers() {
  const columns = [
    ["count", "count", formatCount],
    ["bytes", "size", formatBytes],
    ["ms", "time", formatMs],
    ["hidden_ms", "hidden", formatMs],
  ];
  const groups = groupBy(report.transfers, ({ from, to }) => linkGroupOf(from, to)).map(([name, links]) => (
    { name, links: links.length, ...Object.fromEntries(columns.map(([key]) => [key, sumOf(links, (link) => link[key])])) }));
  const hasGroups = groups.length < report.transfers.length;
  if (hasGroups) showTable("Transfers", groups, [["name", "between", formatText], ["links", "links", formatCount], ...columns], true);
  showTable("Transfers by link", report.transfers, [["from", "from", formatText], ["to", "to", formatText], ...columns], !hasGroups);
}

function showTables() {
  showTable("All losses", report.losses, [
    ["kind", "kind", formatText],
    ["ms", "time", formatMs],
    ["share", "of the step", formatShare],
    ["what", "what happened", formatText],
  ]);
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
    ], key === "ops");
  showTransfers();
  showTable(`Critical path in step ${report.steps.median}`, report.critical_path, [
    ["name", "task", formatText],
    ["module", "module", formatText],
    ["worker", "worker", formatText],
    ["start_ms", "start", formatMs],
    ["ms", "time", formatMs],
  ]);
}

// Any JSON value on one line. The set-up is copied from the trace unchecked, so it may hold anything.
function wordsOf(value) {
  if (Array.isArray(value)) return value.map(wordsOf).join(" ");
  if (value === null || typeof value !== "object") return String(value ?? "");
  return Object.entries(value).map(([key, inner]) => `${key}=${wordsOf(inner)}`).join(", ");
}

// A word is quoted where a shell would otherwise take it apart.
function commandLine() {
  const quoted = (word) => (/^[\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return [report.setup?.command ?? []].flat().map(wordsOf).map(quoted).join(" ");
}

function showSetup() {
  if (!report.setup) return;
  const models = groupBy(devices.filter((device) => device.model), (device) => device.model)
    .map(([model, alike]) => `${alike.map((device) => device.name).join(", ")}: ${model}`);
  const fields = Object.entries({ ...report.setup, command: commandLine(), models: models.join("; ") });
  addCard("What made this trace", listOf(fields.map(([key, value]) => [key.replaceAll("_", " "), wordsOf(value)])), true);
}
