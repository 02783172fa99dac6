// The page's data, which page.c writes, as tasks, lanes and groups of workers.

const data = JSON.parse(byId("data").textContent);
const { report, texts } = data;

// How many of the sorted times are at or before the time.
function countUpTo(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Kernels with the same op, module and phase are of one kind. A coloring gives each kind a color,
// so that it has some thousands of names to look at, and not millions of kernels.
const kinds = [];
const kindPlaces = new Map();

function kindOf(op, module, phase) {
  const key = `${op} ${module} ${phase}`;
  if (!kindPlaces.has(key)) {
    kindPlaces.set(key, kinds.length);
    kinds.push({ op: texts[op], module: texts[module], phase: texts[phase], time: 0 });
  }
  return kindPlaces.get(key);
}

const kindLists = data.kernelLists.map((list) => list.map((kernel) => kindOf(...kernel)));

// The getters read what only the box of details needs, which keeps a long trace quick to open.
class Task {
  constructor(row) {
    this.row = row;
    this.start = row[0];
    this.end = row[1];
    this.worker = row[2];
    this.ready = row[3];
    this.isCritical = row[4] === 1;
    this.kinds = kindLists[row[8]]?.length ? kindLists[row[8]] : [kindOf(row[5], row[6], row[7])];
    this.kernelTimes = row[9];
  }

  get label() {
    return texts[this.row[5]];
  }

  get facts() {
    const [id, step, tile, submit, flops, bytes, predicted, dependencyCount] = this.row.slice(10);
    return { id, step, tile: texts[tile], submit, flops, bytes, predicted, dependencyCount };
  }

  // Those that ended last, the latest first.
  get dependencies() {
    return this.row.slice(18).map(([place, isReuse, tileCount, bytes, largest]) => (
      { task: tasks[place], isReuse, tileCount, bytes, tile: data.tileNames[largest] }));
  }
}

const tasks = data.tasks.map((row) => new Task(row));

// What one worker, thread or link did: its items in order, each of one or more segments. A task's
// segments are its kernels. A segment's key chooses its color. Items may overlap, so searches use
// `reaches`, the latest end so far.
class Lane {
  constructor(items) {
    this.items = items.sort((a, b) => a.start - b.start);
    const count = sumOf(items, (item) => item.kinds?.length ?? 1);
    [this.starts, this.ends, this.reaches] = [0, 1, 2].map(() => new Float64Array(count));
    [this.keys, this.owners] = [0, 1].map(() => new Int32Array(count));
    let [segment, reach] = [0, -Infinity];
    items.forEach((item, owner) => {
      const keys = item.kinds ?? [item.key ?? 0];
      for (let k = 0, time = item.start; k < keys.length; k++, segment++) {
        this.starts[segment] = time;
        time = k + 1 < keys.length ? Math.min(time + item.kernelTimes[k], item.end) : item.end;
        this.ends[segment] = time;
        this.reaches[segment] = reach = Math.max(reach, time);
        this.keys[segment] = keys[k];
        this.owners[segment] = owner;
      }
    });
  }

  // Calls visit(segment) for those that lie in the span, wholly or in part.
  forEachIn({ start, end }, visit) {
    const { starts, ends } = this;
    for (let segment = countUpTo(this.reaches, start); segment < starts.length && starts[segment] < end; segment++)
      if (ends[segment] > start) visit(segment);
  }

  // The segment at the time, or else the nearest within the slack, or else -1.
  segmentAt(time, slack) {
    let [nearest, least] = [-1, Infinity];
    this.forEachIn({ start: time - slack, end: time + slack }, (segment) => {
      const distance = Math.max(this.starts[segment] - time, time - this.ends[segment], 0);
      if (distance <= least) [nearest, least] = [segment, distance];
    });
    return nearest;
  }
}

const devices = data.devices.map(([name, memory, limit, model]) => ({ name: texts[name], memory: texts[memory], limit, model }));
const tasksOfWorker = new Map(groupBy(tasks, (task) => task.worker));
const workers = report.workers.map((worker, w) => (
  { ...worker, device: devices[data.workerDevices[w]], lane: new Lane(tasksOfWorker.get(w) ?? []) }));
for (const { lane } of workers)
  lane.keys.forEach((kind, segment) => (kinds[kind].time += lane.ends[segment] - lane.starts[segment]));

// The name of a device or a memory is as in "rank 1 cuda 3", "cuda 3" or "host".
const rankOf = (name) => /^rank \d+ /.exec(name)?.[0] ?? "";
const isGpu = (name) => name.slice(rankOf(name).length).startsWith("cuda");
const rankCount = new Set(devices.map((device) => rankOf(device.name))).size;
const shortModel = (device) => device.model.replace(/^NVIDIA /, "");

// A pool is the cores of one device, or GPUs of one model. Its workers are idle if they ran nothing
// after the warm-up.
const pools = groupBy(workers, ({ device }) => (isGpu(device.name) ? `${rankOf(device.name)}\n${device.model}` : device))
  .map(([, members]) => ({
    members,
    device: members[0].device,
    isGpu: isGpu(members[0].device.name),
    used: members.filter((worker) => worker.busy_ms > 0),
    idle: members.filter((worker) => worker.busy_ms === 0),
  }));

// The group that a link is shown in.
function linkGroupOf(from, to) {
  if (rankOf(from) !== rankOf(to)) return "rank → rank";
  return [from, to].map((memory) => (isGpu(memory) ? "GPU" : "host")).join(" → ");
}

// The number of tasks that could start but have not, after each change.
function readyCounts() {
  const [readies, starts] = [new Float64Array(tasks.length), new Float64Array(tasks.length)];
  tasks.forEach((task, t) => {
    readies[t] = Math.min(task.ready, task.start);
    starts[t] = task.start;
  });
  readies.sort();
  starts.sort();
  const [times, values] = [[], []];
  for (let [ready, started] = [0, 0]; started < starts.length; ) {
    const time = readies[ready] <= starts[started] ? readies[ready++] : starts[started++];
    if (times.at(-1) !== time) times.push(time);
    values[times.length - 1] = ready - started;
  }
  return { times, values };
}
