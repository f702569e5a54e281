// Draws a stretch of a series into an SVG. Places are in per cent, so that a print can stretch the drawing.
// A line is { x, y, gaps }: `x` ascends, `y` has null where a value is missing, and `gaps` are indices that follow one.

const PLOT_COLUMNS = 900;

/** The first index at which the ascending `values` reach `value`. */
function firstFrom(values, value) {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

const placeIn = ([low, high], value) => (100 * (value - low)) / (high - low);
const within = (low, high, value) => Math.min(Math.max(value, low), high);

/** The indices of a line's points in the `view`, and of one more on each side, which lead the line out of it. */
function indicesIn(line, [low, high]) {
  const first = Math.max(firstFrom(line.x, low) - 1, 0);
  const stop = Math.min(firstFrom(line.x, high) + 1, line.x.length);
  return Array.from({ length: stop - first }, (_, index) => first + index);
}

/** A range that holds all these values, with a margin. */
function rangeOf(values) {
  const known = values.filter(Number.isFinite).map((value) => within(-1e150, 1e150, value));
  if (!known.length) return [0, 1];
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  const isFlat = high - low <= Math.max(1e-12 * Math.abs(high), 1e-150);
  const margin = isFlat ? Math.max(1, Math.abs(high) / 10) : 0.06 * (high - low);
  return [low - margin, high + margin];
}

/** The line's unbroken runs. Of the points in one column, a run keeps the lowest and the highest. */
function runsOf(line, view) {
  const gaps = new Set(line.gaps);
  const runs = [[]];
  for (const index of indicesIn(line, view)) {
    const y = line.y[index];
    if (y === null || gaps.has(index)) runs.push([]);
    if (y === null) continue;
    const run = runs.at(-1);
    const column = Math.floor((placeIn(view, line.x[index]) * PLOT_COLUMNS) / 100);
    if (run.at(-1)?.column !== column) run.push({ column, lowest: index, highest: index });
    const last = run.at(-1);
    if (y < line.y[last.lowest]) last.lowest = index;
    if (y > line.y[last.highest]) last.highest = index;
  }
  const inOrder = ({ lowest, highest }) =>
    lowest === highest ? [lowest] : [Math.min(lowest, highest), Math.max(lowest, highest)];
  return runs.filter((run) => run.length).map((run) => run.flatMap(inOrder));
}

function linePath(line, view, range) {
  const point = (index) => {
    const across = placeIn(view, line.x[index]);
    const down = 100 - within(0, 100, placeIn(range, line.y[index]));
    return `${across.toFixed(3)} ${down.toFixed(2)}`;
  };
  // The last step of no length makes a lone point show as a dot.
  const path = runsOf(line, view).map((run) => `M${run.map(point).join("L")}h0`);
  return shape("path", { class: line.class, d: path.join("") });
}

function levelLine(className, range, value) {
  const y = `${100 - placeIn(range, value)}%`;
  return shape("line", { class: className, x2: "100%", y1: y, y2: y });
}

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 6 });

function levelText({ value, text }, symbols) {
  if (symbols) return visible(symbols[value] ?? "").slice(0, 8);
  return Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? compact.format(value) : text;
}

function levelShapes(range, symbols) {
  return numberTicks(...range, symbols ? 8 : 4, symbols ? 1 : 0).flatMap((tick) => [
    levelLine("grid", range, tick.value),
    shape("text", { class: "y", x: -6, y: `${100 - placeIn(range, tick.value)}%`, dy: 4 }, levelText(tick, symbols)),
  ]);
}

/** A band for each span in view. Its number links to its own chart, unless a higher span's number is in the way. */
function spanShapes(spans, view, isCloseUp) {
  const numbered = [];
  return spans.flatMap(({ ends, number, isAnomaly }) => {
    if (ends[1] < view[0] || ends[0] > view[1]) return [];
    const [left, right] = ends.map((end) => within(0, 100, placeIn(view, end)));
    const className = isCloseUp ? "wash" : isAnomaly ? "odd" : "mild";
    const band = shape("rect", {
      class: className,
      x: `${left}%`,
      width: `${Math.max(right - left, 0.1)}%`,
      height: "100%",
    });
    const middle = (left + right) / 2;
    if (isCloseUp || numbered.some((other) => Math.abs(other - middle) < 3)) return [band];
    numbered.push(middle);
    return [
      band,
      shape("a", { href: `#span-${number}` }, shape("text", { class: "x mark", x: `${middle}%`, y: -4 }, `${number}`)),
    ];
  });
}

/** `plot` has its `svg`, `lines` and `spans`, and perhaps a `threshold` and the `symbols` that its values stand for. */
function drawPlot(plot, view, hasDates, scale) {
  const { svg, lines, threshold } = plot;
  const values = lines.flatMap((line) => indicesIn(line, view).map((index) => line.y[index]));
  const range = rangeOf(threshold === null ? values : [...values, 0, threshold]);
  const ticks = ticksAcross(...view, scale * svg.getBoundingClientRect().width, hasDates);
  const box = { class: "clipped", viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  svg.replaceChildren(
    ...spanShapes(plot.spans, view, plot.isCloseUp),
    ...levelShapes(range, plot.symbols),
    ...ticks.map(({ place }) => shape("line", { class: "grid", x1: `${place}%`, x2: `${place}%`, y2: "100%" })),
    shape("svg", box, ...lines.map((line) => linePath(line, view, range))),
    ...(threshold === null ? [] : [levelLine("threshold", range, threshold)]),
    ...ticks.map((tick) => tickLabel(tick, { class: "tick", y: "100%", dy: 14 })),
  );
}
