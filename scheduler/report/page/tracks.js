// Chooses the rows of the timeline: what is folded into a group, and how tall each row is.

const MOST_CORES_UNGROUPED = 4;
const MOST_ROWS_OPEN = 128;

// Cores that are less busy than this are a detail beside the GPUs, and their group starts closed.
const LEAST_BUSY_SHARE_OPEN = 0.25;

// The height and gap of rows that share the room.
function sizeAmong(count, room, tallest) {
  const pitch = clamp(Math.floor(room / count), 3, tallest);
  const gap = pitch >= 24 ? 5 : pitch >= 12 ? 2 : 1;
  return { height: pitch - gap, gap };
}

function workerRow(worker, size) {
  const note = isGpu(worker.device.name) ? shortModel(worker.device) : "";
  return new LaneRow({ label: worker.name, note, ...size, lanes: [worker.lane], describe: describeTask });
}

const nounOf = (pool) => (pool.isGpu ? "GPU" : "core");
const isGrouped = (pool) => !pool.isGpu && pool.used.length > MOST_CORES_UNGROUPED;
const coresLabel = (pool) => rankOf(pool.device.name) + counted(pool.members.length, "core");
const idleLabel = (pool) => rankOf(pool.device.name) + counted(pool.idle.length, `idle ${nounOf(pool)}`);

// One idle worker keeps its row, since a group would take as much room.
const unfolded = (pool) => (pool.idle.length > 1 ? pool.used : pool.members);

function poolRows(pool, size, isOpen) {
  const rows = unfolded(pool).map((worker) => workerRow(worker, size));
  if (pool.idle.length > 1) {
    const children = pool.idle.map((worker) => workerRow(worker, sizeAmong(pool.idle.length, 300, 16)));
    const note = pool.isGpu ? shortModel(pool.device) : "";
    rows.push(new StackRow({ label: idleLabel(pool), note, height: 14, children, lanes: pool.idle.map(({ lane }) => lane) }));
  }
  if (!isGrouped(pool)) return rows;
  return [new StackRow({
    label: coresLabel(pool),
    note: pool.device.model,
    height: isOpen ? 56 : 30,
    gap: 5,
    lanes: pool.members.map(({ lane }) => lane),
    children: rows,
    isOpen,
  })];
}

function workerRows() {
  const busyShare = (pool) => sumOf(pool.used, (worker) => worker.busy_ms) / pool.used.length / report.step_ms;
  const cores = sumOf(pools.filter(isGrouped), (pool) => unfolded(pool).length);
  const others = sumOf(pools.filter((pool) => !isGrouped(pool)), (pool) => unfolded(pool).length);
  const hasGpus = pools.some((pool) => pool.isGpu && pool.used.length > 0);
  return pools.flatMap((pool) => {
    const size = isGrouped(pool) ? sizeAmong(cores, hasGpus ? 220 : 450, 30) : sizeAmong(others, 330, others > 2 ? 44 : 64);
    return poolRows(pool, size, cores <= MOST_ROWS_OPEN && (!hasGpus || busyShare(pool) >= LEAST_BUSY_SHARE_OPEN));
  });
}

function linkRows() {
  const links = groupBy(data.transfers, ([, , from, to]) => `${from} ${to}`).map(([, rows]) => {
    const [from, to] = [texts[rows[0][2]], texts[rows[0][3]]];
    const label = `${from} → ${to}`;
    const items = rows.map(([start, end, , , bytes, tile]) => ({ start, end, bytes, tile: data.tileNames[tile], label }));
    return { label, group: linkGroupOf(from, to), lanes: [new Lane(items)], palette: PLAIN_PALETTE, describe: describeTransfer };
  }).sort((a, b) => inNaturalOrder(a.group, b.group) || inNaturalOrder(a.label, b.label));
  return groupBy(links, (link) => link.group).flatMap(([label, alike]) => {
    if (alike.length <= 2) return alike.map((link) => new LaneRow({ ...link, height: 18 }));
    const children = alike.map((link) => new LaneRow({ ...link, height: 13, gap: 1 }));
    return new RateRow({ label, note: counted(alike.length, "link"), height: 26, lanes: alike.flatMap((link) => link.lanes), children });
  });
}

// The calls that get and free memory. A worker that makes one starts no task meanwhile.
function allocatorRows() {
  const calls = data.allocations.map(([start, end, memory, worker]) => (
    { start, end, memory: texts[memory], worker: workers[worker] }));
  const rowOf = (label, items) =>
    new LaneRow({ label, height: 14, lanes: [new Lane(items)], palette: PLAIN_PALETTE, describe: describeAllocation });
  const rows = groupBy(calls, (call) => call.memory)
    .sort(([a], [b]) => inNaturalOrder(a, b))
    .map(([memory, items]) => rowOf(`${memory} allocator`, items));
  return rows.length > 1 ? [Object.assign(rowOf("allocators", calls), { children: rows })] : rows;
}

// A trace numbers the first thread of every rank before any second one.
function threadLabel(number) {
  const [rank, thread] = [number % rankCount, Math.floor(number / rankCount)];
  return `${rankCount > 1 ? `rank ${rank} ` : ""}program${thread ? `, thread ${thread}` : ""}`;
}

function programRows() {
  const threads = groupBy(data.program, ([, , thread]) => thread).sort((a, b) => a[0] - b[0]).map(([thread, rows]) => new LaneRow({
    label: threadLabel(thread),
    height: 16,
    lanes: [new Lane(rows.map(([start, end, , label]) => ({ start, end, label, key: ACTIVITIES.indexOf(label) })))],
    palette: ACTIVITY_PALETTE,
    describe: describeSpan,
  }));
  if (threads.length <= 2) return threads;
  const lanes = threads.flatMap((thread) => thread.lanes);
  const note = counted(threads.length, "thread");
  return [new StackRow({ label: "program", note, height: 26, lanes, palette: ACTIVITY_PALETTE, children: threads })];
}

// A row reaches its limit, and names it. The host's is often so far off that the curve would be
// flat. Then the row does neither, since a full row beside a limit would read as a full memory.
function memoryRow(label, curves) {
  const limit = highestOf(curves.map(({ name }) => devices.find((device) => device.memory === name)?.limit ?? 0));
  const peak = highestOf(curves.map(({ values }) => highestOf(values)));
  const reachesLimit = limit > 0 && (isGpu(curves[0].name) || peak >= limit / 10);
  const [note, leastScale] = reachesLimit ? [`limit ${formatBytes(limit)}`, limit] : ["", limit / 100];
  return new CurveRow({ label, note, height: 28, curves, leastScale, isOutlined: true, format: formatBytes });
}

function memoryRows() {
  const curves = groupBy(data.memory, ([, memory]) => texts[memory]).map(([name, rows]) => {
    rows.sort((a, b) => a[0] - b[0]);
    return { name, times: rows.map(([time]) => time), values: rows.map(([, , bytes]) => bytes) };
  }).sort((a, b) => inNaturalOrder(a.name, b.name));
  return groupBy(curves, ({ name }) => (isGpu(name) ? "GPU memory" : "host memory")).map(([label, alike]) => {
    const children = alike.map((curve) => memoryRow(`${curve.name} memory`, [curve]));
    if (alike.length === 1) return children[0];
    const sharedLimit = children.every(({ note }) => note === children[0].note) && children[0].note;
    const note = sharedLimit ? `fullest; ${sharedLimit}` : `the fullest of ${alike.length}`;
    return Object.assign(memoryRow(label, alike), { note, children });
  });
}

// Lists of rows, which a wider gap parts.
function makeSections() {
  const curves = [{ name: "ready", ...readyCounts() }];
  const ready = new CurveRow({ label: "ready tasks", height: 28, curves, leastScale: 4, format: formatCount });
  return [workerRows(), linkRows(), [...memoryRows(), ...allocatorRows()], [...programRows(), ready]].filter((rows) => rows.length > 0);
}
