// A scale has `at`, which takes a number to a fraction of its axis, and `ticks`.

function roundStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * [1, 2, 5, 10].find((factor) => span / (factor * power) <= count);
}

function multiplesWithin(step, low, high) {
  const ticks = [];
  for (let k = Math.ceil(low / step - 1e-9); k <= high / step + 1e-9; k++) ticks.push(k * step + 0);
  return ticks;
}

// It includes 0, so that heights can be compared.
function linearScale(numbers) {
  const [least, most] = [Math.min(0, ...numbers), Math.max(0, ...numbers) * 1.03 || 1];
  const step = roundStep(most - least, 7);
  const [low, high] = [Math.floor(least / step) * step, Math.ceil(most / step) * step];
  return { at: (number) => (number - low) / (high - low), ticks: multiplesWithin(step, low, high) };
}

function logScale(numbers) {
  const margin = Math.max(1.25, (Math.max(...numbers) / Math.min(...numbers)) ** 0.08);
  const [low, high] = [Math.min(...numbers) / margin, Math.max(...numbers) * margin];
  const factors = high / low > 1000 ? [1] : high / low > 12 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 6, 8];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++)
    ticks.push(...factors.map((factor) => factor * 10 ** power).filter((tick) => tick >= low && tick <= high));
  return { isLog: true, at: (number) => Math.log(Math.max(number, low) / low) / Math.log(high / low), ticks };
}

function verticalScale(numbers, choice) {
  const canBeLog = numbers.length > 0 && numbers.every((number) => number > 0);
  const isWide = Math.max(...numbers) > 12 * Math.min(...numbers);
  return canBeLog && (choice === "logarithmic" || (choice === "automatic" && isWide)) ? logScale(numbers) : linearScale(numbers);
}

// Values that double, or nearly, lie more evenly on a logarithmic axis.
function growsByFactors(sorted) {
  const unevenness = (places) => {
    const gaps = places.slice(1).map((place, p) => place - places[p]);
    return Math.max(...gaps) / Math.min(...gaps);
  };
  return sorted.length >= 3 && sorted.at(-1) >= 4 * sorted[0] && unevenness(sorted.map(Math.log)) < unevenness(sorted);
}

// The ticks are the swept values themselves, unless there are many.
function horizontalScale(numbers, choice) {
  const sorted = numbers.toSorted((a, b) => a - b);
  const isLog = sorted[0] > 0 && (choice === "logarithmic" || (choice === "automatic" && growsByFactors(sorted)));
  const place = isLog ? Math.log : (number) => number;
  const [low, high] = [place(sorted[0]), place(sorted.at(-1))];
  return {
    isLog,
    at: (number) => (high > low ? 0.06 + (0.88 * (place(number) - low)) / (high - low) : 0.5),
    ticks: isLog || sorted.length <= 10 ? sorted : multiplesWithin(roundStep(high - low, 6), low, high),
  };
}
