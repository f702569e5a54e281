// A figure's plots share one view and one cursor, which follow the mouse, a finger, the keys and the buttons.

const SHORTEST_DRAG = 5; // pixels
const FEWEST_POINTS = 4; // in view

class Figure {
  constructor(figure) {
    this.series = data[figure.dataset.series];
    this.readout = figure.querySelector(".readout");
    const { x, spans } = this.series;
    const span = spans.find(({ number }) => number === Number(figure.dataset.span));
    this.plots = [...figure.querySelectorAll("[data-trace]")].map((svg) => this.plotOf(svg, span));
    this.whole = x[0] < x.at(-1) ? [x[0], x.at(-1)] : [x[0] - 1, x[0] + 1];
    this.home = span && span.view[0] < span.view[1] ? span.view : this.whole;
    this.view = this.home;
    this.cursor = null; // the index of the point that is read out

    for (const { svg } of this.plots) this.listenTo(svg);
    for (const button of figure.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.act(button.dataset.zoom));
    }
    drawAtEachWidth(this.plots[0].svg.parentElement, (scale) => this.show(this.view, scale));
  }

  /** With a `span`, it is that span's close-up. */
  plotOf(svg, span) {
    const { x, gaps, traces, scores, spans, symbols, threshold } = this.series;
    if (svg.dataset.trace === "score") {
      return { svg, name: "score", lines: [{ x, y: scores, gaps, class: "curve" }], spans: [], threshold };
    }
    const trace = Number(svg.dataset.trace);
    const { name, y } = traces[trace];
    const plot = { svg, name, symbols, threshold: null, isCloseUp: Boolean(span) };
    if (!span)
      return { ...plot, lines: [{ x, y, gaps, class: "trace" }], spans: spans.filter((each) => each.trace === trace) };
    return {
      ...plot,
      lines: [
        { ...span.normal, class: "trace normal" },
        { x, y, gaps, class: "trace found" },
      ],
      spans: [span],
    };
  }

  /** Shows this stretch, moved to lie within the series. */
  show([low, high], scale = 1) {
    const [first, last] = this.whole;
    const width = Math.min(high - low, last - first);
    const start = within(first, last - width, low);
    this.view = [start, start + width];
    for (const plot of this.plots) drawPlot(plot, this.view, this.series.hasDates, scale);
    if (this.cursor !== null) this.point(this.cursor);
  }

  /** As `show`, but it keeps a few points in view. */
  zoomTo([low, high]) {
    const { x } = this.series;
    const inView = firstFrom(x, high) - firstFrom(x, low);
    const middle = this.nearest((low + high) / 2);
    const around = [x[Math.max(middle - FEWEST_POINTS / 2, 0)], x[Math.min(middle + FEWEST_POINTS / 2, x.length - 1)]];
    const wanted = inView < FEWEST_POINTS ? around : [low, high];
    if (wanted[0] < wanted[1]) this.show(wanted);
  }

  act(action) {
    const [low, high] = this.view;
    const width = high - low;
    const centre = this.isInView(this.cursor) ? this.series.x[this.cursor] : low + width / 2;
    if (action === "in") this.zoomTo([centre - width / 4, centre + width / 4]);
    if (action === "out") this.show([centre - width, centre + width]);
    if (action === "earlier") this.show([low - width / 2, high - width / 2]);
    if (action === "later") this.show([low + width / 2, high + width / 2]);
    if (action === "reset") this.show(this.home);
  }

  isInView(index) {
    return index !== null && this.view[0] <= this.series.x[index] && this.series.x[index] <= this.view[1];
  }

  nearest(value) {
    const { x } = this.series;
    const after = Math.min(firstFrom(x, value), x.length - 1);
    return after > 0 && value - x[after - 1] < x[after] - value ? after - 1 : after;
  }

  /** Where many points share the pointer's few pixels, the one furthest from their mean, so that a peak can be hit. */
  standingOut(svg, clientX) {
    const { x, y } = this.plots.find((plot) => plot.svg === svg).lines.at(-1);
    const [first, stop] = [-2, 2].map((pixels) => firstFrom(x, this.valueAt(svg, clientX + pixels)));
    const near = Array.from({ length: stop - first }, (_, index) => first + index).filter((index) => y[index] !== null);
    if (near.length < 3) return this.nearest(this.valueAt(svg, clientX));
    const mean = near.reduce((sum, index) => sum + y[index], 0) / near.length;
    return near.reduce((best, index) => (Math.abs(y[index] - mean) > Math.abs(y[best] - mean) ? index : best));
  }

  valueAt(svg, clientX) {
    // The box of the SVG itself would include the labels that overflow it, in some browsers.
    const box = svg.parentElement.getBoundingClientRect();
    const style = getComputedStyle(svg.parentElement);
    const left = box.left + parseFloat(style.paddingLeft);
    const right = box.right - parseFloat(style.paddingRight);
    return this.view[0] + within(0, 1, (clientX - left) / (right - left)) * (this.view[1] - this.view[0]);
  }

  /** Puts one shape of this class into each plot, in place of the last. Without attributes, it only removes that. */
  overlay(tag, className, attributes) {
    for (const { svg } of this.plots) {
      svg.querySelector(`.${className}`)?.remove();
      if (attributes) svg.append(shape(tag, { class: className, ...attributes }));
    }
  }

  /** Moves the cursor to a point, and reads out its time and values. */
  point(index) {
    this.cursor = index;
    const moment = this.series.x[index];
    const place = `${placeIn(this.view, moment)}%`;
    this.overlay("line", "cursor", this.isInView(index) && { x1: place, x2: place, y2: "100%" });
    const parts = [this.series.hasDates ? timeText(moment) : `point ${thousands(moment)}`];
    for (const { name, lines, symbols, isCloseUp } of this.plots) {
      const worded = (value) => (value === null ? "missing" : (symbols?.[value] ?? numberText(value)));
      parts.push(`${name} ${worded(lines.at(-1).y[index])}`);
      const twin = isCloseUp ? lines[0].x.indexOf(moment) : -1;
      if (twin >= 0) parts.push(`normal ${worded(lines[0].y[twin])}`);
    }
    this.readout.textContent = visible(parts.join(" · "));
  }

  step(points) {
    const { x } = this.series;
    const from = this.isInView(this.cursor) ? this.cursor : this.nearest((this.view[0] + this.view[1]) / 2);
    this.cursor = within(0, x.length - 1, from + points);
    const half = (this.view[1] - this.view[0]) / 2;
    if (!this.isInView(this.cursor)) this.show([x[this.cursor] - half, x[this.cursor] + half]);
    this.point(this.cursor);
  }

  listenTo(svg) {
    let dragStart = null;
    const dragged = (event) =>
      [dragStart, event.clientX].sort((a, b) => a - b).map((clientX) => this.valueAt(svg, clientX));
    const endDrag = () => {
      dragStart = null;
      this.overlay("rect", "brush");
    };
    const area = svg.parentElement;
    area.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || event.target.closest("a")) return;
      dragStart = event.clientX;
      area.setPointerCapture(event.pointerId);
      this.point(this.standingOut(svg, event.clientX));
    });
    area.addEventListener("pointermove", (event) => {
      this.point(this.standingOut(svg, event.clientX));
      if (dragStart === null) return;
      const [left, right] = dragged(event).map((value) => placeIn(this.view, value));
      this.overlay("rect", "brush", { x: `${left}%`, width: `${right - left}%`, height: "100%" });
    });
    area.addEventListener("pointerup", (event) => {
      if (dragStart !== null && Math.abs(event.clientX - dragStart) >= SHORTEST_DRAG) this.zoomTo(dragged(event));
      endDrag();
    });
    area.addEventListener("pointercancel", endDrag);
    area.addEventListener("dblclick", () => this.act("reset"));
    svg.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const action = { "+": "in", "=": "in", "-": "out", 0: "reset" }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(direction || action)) return;
      event.preventDefault();
      if (direction) this.step(event.shiftKey ? 10 * direction : direction);
      else this.act(action);
    });
  }
}

for (const figure of all("[data-series]")) new Figure(figure);
