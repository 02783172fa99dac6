// What is plotted: the axes, the charts, and a run's points in one of them.

const withPrefix = (number) => inUnits(number, 1000, ["", "k", "M", "B", "T"]).replace(" ", "");
const withDigits = (digits) => orUnknown((number) => {
  const short = Number(number.toPrecision(digits));
  return short !== 0 && Math.abs(short) < 1e-3 ? short.toExponential() : String(short);
});
const formatLoss = orUnknown((loss) => loss.toPrecision(5));
const timeUnit = (seconds) => (seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"]);
const formatDuration = (seconds) => `${withDigits(3)(seconds / timeUnit(seconds)[0])} ${timeUnit(seconds)[1]}`;

const AXES = [
  { key: "step", name: "Steps", format: formatCount },
  { key: "tokens", name: "Tokens", format: formatCount },
  { key: "seconds", name: "Training time", format: formatDuration },
];

// Those that are `noisy` get smoothed. Those that start `fromZero` are compared by their heights.
// The mean of a speed is weighted by the steps' durations, or the few quick ones would raise it.
const CHARTS = [
  { key: "loss", title: "Training loss", curve: "training", format: formatLoss, noisy: true },
  { key: "val_loss", title: "Validation loss", curve: "validation", format: formatLoss },
  { key: "val_accuracy", title: "Validation accuracy", curve: "validation", format: formatShare, isShare: true },
  { key: "lr", title: "Learning rate", curve: "training", format: withDigits(4), fromZero: true },
  { key: "grad_norm", title: "Gradient norm", curve: "training", format: withDigits(4), noisy: true, fromZero: true },
  { key: "tokens_per_s", title: "Tokens per second", curve: "training", format: formatCount, noisy: true, fromZero: true, isSpeed: true },
  { key: "steps_per_s", title: "Steps per second", curve: "training", format: withDigits(4), noisy: true, fromZero: true, isSpeed: true },
  { key: "mfu", title: "MFU", curve: "training", format: formatShare, noisy: true, fromZero: true, isSpeed: true, isShare: true },
];

// An exponential moving average, corrected for its start at zero, as in TensorBoard.
function smooth(points, decay) {
  let [sum, total] = [0, 0];
  for (const point of points) {
    [sum, total] = [sum * decay + point.weight * point.value, total * decay + point.weight];
    point.y = decay > 0 ? sum / total : point.value;
  }
  return points;
}

// A run whose points stand for more steps decays faster, so that all lag by the same steps.
function pointsOf(run, chart, view) {
  const curve = run[chart.curve];
  const points = (curve[chart.key] ?? []).map((value, p) => ({
    x: curve[view.axis.key]?.[p],
    value,
    weight: chart.isSpeed ? curve.step_ms[p] : 1,
    range: chart.key === "loss" && curve.least_loss ? [curve.least_loss[p], curve.most_loss[p]] : null,
  }));
  const canBeDrawn = ({ x, value }) => Number.isFinite(x) && Number.isFinite(value) && (value > 0 || !view.isLog);
  return smooth(points.filter(canBeDrawn), chart.noisy ? view.smoothing ** (curve.lines_per_point / view.finestThinning) : 0);
}

const nearestTo = (x, points) => points.reduce((best, point) => (Math.abs(point.x - x) < Math.abs(best.x - x) ? point : best));
