// Numbers as words, and the few helpers that every part of the page uses. Times are in microseconds.
// Names from a trace only ever become text nodes, or text on a canvas.

const byId = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.max(Math.min(value, most), least);
const sumOf = (items, amountOf) => items.reduce((sum, item) => sum + amountOf(item), 0);
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Pairs of a key and its items, in the order in which the keys first appear.
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups];
}

function inUnits(amount, base, units) {
  let unit = 0;
  while (unit + 1 < units.length && Math.abs(amount) >= 999.5 * base ** unit) unit++;
  return `${Number((amount / base ** unit).toPrecision(3))} ${units[unit]}`;
}

const orUnknown = (format) => (value) => (Number.isFinite(value) ? format(value) : "n/a");
const formatTime = (microseconds) => inUnits(microseconds, 1000, ["µs", "ms", "s"]);
const formatBytes = (bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatRate = orUnknown((bytesPerMicrosecond) => inUnits(bytesPerMicrosecond, 1000, ["MB/s", "GB/s", "TB/s"]));
const formatMs = orUnknown((ms) => formatTime(ms * 1e3));
const formatShare = orUnknown((share) => `${(100 * share).toFixed(1)}%`);
const formatCount = (count) => Math.round(count).toLocaleString("en");
const formatNumber = orUnknown((number) => (number < 1000 ? number.toFixed(number < 10 ? 2 : 1) : formatCount(number)));
const formatText = (text) => text || "–";
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
