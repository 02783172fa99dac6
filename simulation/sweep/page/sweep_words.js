// The names and units that a reader of a paper would expect. A key that is not listed here is still
// shown, with the unit that its ending gives.

const METRIC_NAMES = new Map([
  ["step_ms", "Step time"],
  ["tokens_per_s", "Throughput"],
  ["samples_per_s", "Throughput in samples"],
  ["mfu", "MFU"],
  ["hours", "Time of the run"],
  ["gflops", "Rate of products"],
  ["over_bound", "Step time / lower bound"],
  ["lower_bound_ms", "Lower bound"],
  ["critical_path_ms", "Critical path"],
  ["predicted_ms", "Predicted step time"],
  ["transferred_bytes", "Transferred per step"],
  ["gpu_peak_bytes", "Peak memory of a GPU"],
  ["host_peak_bytes", "Peak memory of the host"],
  ["host_allocated_bytes", "Allocated on the host in a step"],
  ["micro_batches", "Micro-batches"],
  ["flops", "Products per step"],
]);

const SWEEP_NAMES = new Map([
  ["batch", "Batch size"],
  ["micro-batch", "Micro-batch size"],
  ["seq", "Sequence length"],
  ["sched", "Policy"],
  ["args", "Arguments"],
  ["dtype", "Data type"],
  ["gpus", "GPUs"],
  ["cpus", "CPU workers"],
  ["memory", "Host memory limit"],
  ["gpu-memory", "GPU memory limit"],
  ["cpu.cores", "Cores"],
  ["cpu.memory_gib", "Host memory"],
  ["cpu.memory_gb_s", "Host memory bandwidth"],
  ["gpus.count", "GPUs"],
  ["gpus.memory_gib", "GPU memory"],
  ["gpus.memory_gb_s", "GPU memory bandwidth"],
  ["gpus.pcie_gb_s", "PCIe bandwidth"],
  ["gpus.nvlink_gb_s", "NVLink bandwidth"],
  ["links.switch_gb_s", "Switch bandwidth"],
  ["links.host_gb_s", "Host bandwidth"],
  ["links.latency_us", "Link latency"],
  ["links.gpus_per_switch", "GPUs per switch"],
]);

const FIELD_UNITS = [["_gb_s", "GB/s"], ["_gflops", "GFLOP/s"], ["_gib", "GiB"], ["_mib", "MiB"], ["_us", "µs"]];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [name, 1024 ** power]);

// For each ending of a key, its units from the smallest up, each with its size.
const METRIC_UNITS = [
  [/[._]ms$/, [["µs", 1e-3], ["ms", 1], ["s", 1e3]]],
  [/bytes(_by_kind)?(\.|$)/, BYTE_UNITS],
  [/(share|mfu)$/, [["%", 0.01]]],
  [/gflops$/, [["GFLOP/s", 1], ["TFLOP/s", 1e3]]],
  [/flops$/, [["GFLOP", 1e9], ["TFLOP", 1e12]]],
  [/tokens_per_s$/, [["tokens/s", 1], ["thousand tokens/s", 1e3], ["million tokens/s", 1e6]]],
  [/samples_per_s$/, [["samples/s", 1], ["thousand samples/s", 1e3], ["million samples/s", 1e6]]],
  [/hours$/, [["h", 1]]],
];

const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const withUnit = (name, unit) => (unit ? `${name} (${unit})` : name);
const formatNumber = (number, digits = 6) => number.toLocaleString("en-US", { maximumSignificantDigits: digits });
const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

// The largest unit of which the largest number is at least 2, so that 1,500 ms stay milliseconds.
function chooseUnit(units, largest) {
  const [name, size] = units.findLast(([, size]) => largest >= 2 * size) ?? units[0];
  return { name, size };
}

function metricUnit(key, largest) {
  return chooseUnit(METRIC_UNITS.find(([ending]) => ending.test(key))?.[1] ?? [["", 1]], largest);
}

function metricName(key) {
  const words = (path) => path.replace(/[._](ms|bytes|bytes_by_kind)\b/, "").replaceAll("_", " ").replaceAll(".", ": ");
  const loss = key.match(/^losses\.(.*)\.(ms|share)$/);
  if (loss) return `${loss[2] === "ms" ? "Time" : "Share"} lost to ${words(loss[1])}`;
  return METRIC_NAMES.get(key) ?? capitalized(words(key.replace(/^devices\./, "")));
}

function bytesOf(text) {
  const size = text.match(/^([\d.]+)([KMGT])(i?B)?$/i);
  return size ? size[1] * 1024 ** ("KMGT".indexOf(size[2].toUpperCase()) + 1) : NaN;
}

// Paths lose the folders that they all share, and a file its extension.
function withoutSharedFolders(values) {
  const paths = values.filter((value) => value.includes("/"));
  let shared = paths[0]?.replace(/[^/]*\/?$/, "") ?? "";
  while (!paths.every((path) => path.startsWith(shared))) shared = shared.replace(/[^/]*\/$/, "");
  return values.map((value) => (paths.includes(value) ? value.slice(shared.length) : value).replace(/(.)\.(json|so)$/, "$1"));
}

// One --sweep, with its `title`, a short label for each value, and their `numbers` if all have one.
// Of tied names, the first is the one that is plotted.
function describeSweep({ name, values }) {
  const [first, ...others] = name.split(":");
  const parts = values.map((value) => (others.length > 0 ? value.split(":") : [value]));
  const words = SWEEP_NAMES.get(first) ?? (/^[a-z0-9-]+$/.test(first) ? capitalized(first) : first);
  let unit = FIELD_UNITS.find(([ending]) => first.endsWith(ending))?.[1];
  let numbers = parts.map(([part]) => Number(part));
  const sizes = parts.map(([part]) => bytesOf(part));
  if (sizes.every(Number.isFinite)) {
    const chosen = chooseUnit(BYTE_UNITS, Math.max(...sizes));
    [unit, numbers] = [chosen.name, sizes.map((bytes) => bytes / chosen.size)];
  }
  const isNumeric = numbers.every(Number.isFinite) && new Set(numbers).size === numbers.length;

  const leads = withoutSharedFolders(parts.map(([part]) => part));
  const tiedPart = (other, part) =>
    part === undefined || part === "default" || part === "off" ? "" : part === "on" ? `, ${other}` : `, ${other.replace("STARPU_SCHED_BETA", "β")} = ${part}`;
  const labels = parts.map(([, ...rest], place) =>
    shortened(isNumeric ? formatNumber(numbers[place]) : leads[place] + others.map((other, o) => tiedPart(other, rest[o])).join(""), 40));
  // In a legend, "dmdas" explains itself, and "8" or "on" does not.
  const needsName = leads.some((lead) => /^([\d.]+([KMGT]i?B?)?|on|off|none|default)$/i.test(lead) || Number.isFinite(Number(lead)));
  const caption = (label) => `${words}: ${label}${unit && /\d$/.test(label) ? ` ${unit}` : ""}`;
  return {
    name,
    words,
    title: withUnit(words, unit),
    needsName,
    labels,
    captions: needsName ? labels.map(caption) : labels,
    numbers: isNumeric ? numbers : null,
  };
}
