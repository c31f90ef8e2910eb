// Scales. A scale is { ticks, normalize }: round tick values that span the data, and a map from a value to [0, 1].

import { formatNumber } from "../ui/format.js";

const MAX_STEP_COUNT = 4;
const MIN_LOG_TICK_DISTANCE = 0.07;
const COMPACT_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });

const filterNumbers = (values) => values.filter((value) => typeof value === "number");
const findMin = (values) => values.reduce((left, right) => Math.min(left, right));
const findMax = (values) => values.reduce((left, right) => Math.max(left, right));

export const formatTick = (tick) =>
  Math.abs(tick) >= 1e4 && Math.abs(tick) < 1e12 ? COMPACT_FORMAT.format(tick) : formatNumber(tick);

/** Creates a scale that contains `fractions` and ends at 1. */
export function createFractionScale(fractions) {
  const min = findMin([1, ...filterNumbers(fractions)]);
  const step = min >= 0.8 ? 5 : min >= 0.5 ? 10 : 25;
  const start = Math.max(Math.min(Math.floor((min * 100) / step) * step, 100 - 2 * step), 0);
  const ticks = Array.from({ length: (100 - start) / step + 1 }, (_, index) => (start + index * step) / 100);
  return { ticks, normalize: (fraction) => (fraction * 100 - start) / (100 - start) };
}

export function createLinearScale(values) {
  const numbers = filterNumbers(values);
  const [min, max] = numbers.length ? [findMin(numbers), findMax(numbers)] : [0, 1];
  const minStep = (max - min || Math.abs(max) || 1) / MAX_STEP_COUNT;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= minStep);
  const firstStep = Math.floor(min / step);
  const stepCount = Math.max(Math.ceil(max / step) - firstStep, 1);
  const ticks = Array.from({ length: stepCount + 1 }, (_, index) => (firstStep + index) * step);
  return { ticks, normalize: (value) => (value - ticks[0]) / (stepCount * step) };
}

export const createZeroBasedScale = (values) => createLinearScale([0, ...values]);

/** Creates a logarithmic scale whose ticks are those of the ascending `values` that are far enough apart. */
export function createLogScale(values) {
  const span = Math.log(values.at(-1) / values[0]);
  const normalize = (value) => (span ? Math.log(value / values[0]) / span : 0.5);
  const ticks = [];
  for (const value of values) {
    if (!ticks.length || normalize(value) - normalize(ticks.at(-1)) >= MIN_LOG_TICK_DISTANCE) ticks.push(value);
  }
  return { ticks, normalize };
}
