// The box that describes what is pointed at. Details are { title, fields: [[name, value]] }, and
// `hasLines` if lines are drawn to the tasks that they name.

const MOST_KERNELS = 5;
const LONGEST_TITLE = 120;

const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const kernelName = ({ op, module }) => (module ? `${op} in ${module}` : op);
const underOneName = (name, values) => values.map((value, place) => [place === 0 ? name : "", value]);

function describeDependency({ task, isReuse, tileCount, bytes, tile }) {
  const who = `${shortened(task.label, 32)} on ${workers[task.worker].name}`;
  if (isReuse) return `${who}, to reuse its buffer`;
  if (!tile) return who;
  return `${who}, for ${formatBytes(bytes)}:\n${tile}${tileCount > 1 ? ` and ${counted(tileCount - 1, "other tile")}` : ""}`;
}

// `kernel` is the one that is pointed at.
function describeTask(task, kernel) {
  const { id, step, tile, submit, flops, bytes, predicted, dependencyCount } = task.facts;
  const { name, device } = workers[task.worker];
  const length = task.end - task.start;
  const rate = (amount, unit) => `${formatNumber(amount / length / 1e3)} ${unit}`;
  const hasKernels = task.kinds.length > 1;
  const longest = task.kinds
    .map((kind, k) => [task.kernelTimes[k], kernelName(kinds[kind])])
    .sort((a, b) => b[0] - a[0])
    .slice(0, hasKernels ? MOST_KERNELS : 0)
    .map(([time, words]) => `${formatTime(time)}  ${words}`);
  const waits = task.dependencies.map(describeDependency);
  if (dependencyCount > waits.length) waits.push(counted(dependencyCount - waits.length, "earlier task"));
  const fields = [
    ["task", `${id} of step ${step}${task.isCritical ? ", on the critical path" : ""}`],
    ["kernel", hasKernels && `${kernel.kind.op}, ${formatTime(kernel.time)}; one of ${task.kinds.length}`],
    ["module", kernel.kind.module],
    ["phase", kernel.kind.phase],
    ["tile", tile],
    ["worker", device.model ? `${name} (${device.model})` : name],
    ["time", `${formatTime(length)}, predicted ${formatTime(predicted)}`],
    ["rates", `${rate(flops, "GFLOP/s")}, ${rate(bytes, "GB/s")}`],
    ["waited", `${formatTime(task.start - submit)} since submitted, ${formatTime(task.start - task.ready)} since ready`],
    ...underOneName("after", waits),
    ...underOneName("longest", longest),
  ];
  return { title: shortened(task.label, LONGEST_TITLE), fields, hasLines: waits.length > 0 };
}

const describeSpan = ({ label, start, end }) => ({ title: label, fields: [["time", formatTime(end - start)]] });

function describeTransfer(transfer) {
  const { title, fields } = describeSpan(transfer);
  const size = ["size", `${formatBytes(transfer.bytes)}, at ${formatRate(rateOf(transfer))}`];
  return { title, fields: [["tile", transfer.tile], size, ...fields] };
}

function describeAllocation({ start, end, memory, worker }) {
  const fields = [["time", formatTime(end - start)], ["called by", worker?.name ?? "a thread that is no worker"]];
  return { title: `allocating or freeing in ${memory}`, fields };
}

// Fields without a value are left out.
const listOf = (fields) =>
  element("dl", "", ...fields.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])));

function showDetails(details, event) {
  const box = byId("details");
  box.hidden = !details;
  if (!details) return;
  box.replaceChildren(element("strong", "", details.title), listOf(details.fields));
  box.style.left = box.style.top = "0";
  // What a task waited for lies to its left, so a box with no room on the right goes far off.
  const { clientX: x, clientY: y } = event;
  const [width, height] = [box.offsetWidth, box.offsetHeight];
  const left = x + 16 + width < innerWidth ? x + 16 : details.hasLines ? 8 : Math.max(x - 12 - width, 0);
  const top = y + 16 + height < innerHeight ? y + 16 : Math.max(y - 12 - height, 0);
  Object.assign(box.style, { left: `${left}px`, top: `${top}px` });
}
