// Ticks at round numbers and round moments. Times are seconds since 1970, and are never moved to the reader's zone.

const PIXELS_A_TICK = 95;
const PIXELS_A_LETTER = 7;
const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
const MONTH = 30.44 * DAY;
const FIRST_MONDAY = 4 * DAY;
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((step) => [step, step * MINUTE]),
  ...[1, 2, 3, 6, 12].map((step) => step * HOUR),
  ...[1, 2, 7, 14].map((step) => step * DAY),
].sort((a, b) => a - b);

/** The first of 1, 2, 5, 10, 20, ... that reaches `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10, 20].map((factor) => factor * power).find((step) => step >= least);
}

function multiples(step, low, high, offset = 0) {
  const first = Math.ceil((low - offset) / step);
  const length = Math.floor((high - offset) / step) - first + 1;
  return Array.from({ length }, (_, index) => offset + (first + index) * step);
}

/** A number without the digits that arithmetic leaves behind. */
function numberText(number) {
  const size = Math.abs(number);
  if (size >= 1e15 || (size > 0 && size < 1e-6)) return Number(number.toPrecision(6)).toExponential();
  return (number + 0).toLocaleString("en-US", { maximumSignificantDigits: 12 });
}

/** At most about `most` ticks from `low` to `high`, each with its `value` and `text`. */
function numberTicks(low, high, most, finest = 0) {
  const step = roundStep(Math.max((high - low) / most, finest));
  return multiples(step, low, high).map((value) => ({ value, text: numberText(value) }));
}

/** Such as "2024-01-31 09:30:00", with any milliseconds. */
function timeText(seconds) {
  return new Date(Math.round(seconds * 1000))
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z/, "");
}

/** As `numberTicks`. Midnight is told by its date, and so is the first tick if none falls on midnight. */
function timeTicks(low, high, most) {
  const least = (high - low) / most;
  const step = least < 0.5 ? roundStep(Math.max(least, 0.001)) : CLOCK_STEPS.find((each) => each >= least);
  if (!step) return monthTicks(low, high, least / MONTH);
  const values = multiples(step, low, high, step >= 7 * DAY ? FIRST_MONDAY : 0);
  const hasMidnight = values.some((value) => value % DAY === 0);
  return values.map((value, index) => {
    const [date, time] = timeText(value).split(" ");
    const clock = step < MINUTE ? time : time.slice(0, 5);
    if (value % DAY === 0) return { value, text: date };
    return { value, text: index === 0 && !hasMidnight ? `${date} ${clock}` : clock };
  });
}

/** Months differ in length, so they are counted on the calendar. */
function monthTicks(low, high, leastMonths) {
  const step = [1, 2, 3, 6].find((months) => months >= leastMonths) ?? 12 * roundStep(Math.max(leastMonths / 12, 1));
  const monthOf = (seconds) => new Date(seconds * 1000).getUTCFullYear() * 12 + new Date(seconds * 1000).getUTCMonth();
  return multiples(step, monthOf(low), monthOf(high))
    .map((month) => Date.UTC(Math.floor(month / 12), month % 12) / 1000)
    .filter((value) => value >= low)
    .map((value) => ({ value, text: timeText(value).slice(0, step < 12 ? 7 : 4) }));
}

/** Ticks for an axis that is so many pixels wide, each with its `place` in per cent. No label runs into the next. */
function ticksAcross(low, high, pixels, hasDates) {
  const most = Math.max(pixels / PIXELS_A_TICK, 2);
  const ticks = hasDates ? timeTicks(low, high, most) : numberTicks(low, high, most, 1);
  let taken = -Infinity; // the pixel at which the last label ends
  return ticks.map(({ value, text }) => {
    const place = (100 * (value - low)) / (high - low);
    // Near an end of the axis, a label turns inwards.
    const anchor = place < 6 ? "start" : place > 94 ? "end" : "middle";
    const width = PIXELS_A_LETTER * text.length;
    const left = (place * pixels) / 100 - width * { start: 0, middle: 0.5, end: 1 }[anchor];
    if (left < taken) return { place, anchor, text: "" };
    taken = left + width;
    return { place, anchor, text };
  });
}

function tickLabel({ place, anchor, text }, attributes) {
  return shape("text", { x: `${place}%`, "text-anchor": anchor, ...attributes }, text);
}
