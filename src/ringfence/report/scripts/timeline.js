// The timeline's axis, and its grid behind each lane. The bars are in the page already.

function drawTimeAxis(scale) {
  const axis = byId("time-axis");
  const { start, end, has_dates: hasDates } = data.timeline;
  const ticks = ticksAcross(start, end, scale * axis.getBoundingClientRect().width, hasDates);
  axis.replaceChildren(...ticks.map((tick) => tickLabel(tick, { y: 13 })));
  for (const line of all(".lane > .grid")) line.remove();
  for (const lane of all(".lane")) {
    lane.prepend(
      ...ticks.map(({ place }) => shape("line", { class: "grid", x1: `${place}%`, x2: `${place}%`, y2: "100%" })),
    );
  }
}

drawAtEachWidth(byId("timeline"), drawTimeAxis);
