// Fills the page, and joins the timeline to its controls. The other scripts come before this one.

// Phases tell the most at a glance, but a graph that is no training step has only one.
function firstColoring() {
  return palettes.phase.names.length > 1 ? "phase" : "op";
}

function offerColorings(chart) {
  let [chosen, focus] = [firstColoring(), null];
  const refresh = () => {
    chart.palette = focus === null ? palettes[chosen] : withFocus(palettes[chosen], focus);
    chart.marksPath = byId("mark-path").checked;
    for (const name in palettes) byId(`color-by-${name}`).setAttribute("aria-pressed", name === chosen);
    showLegend(chart, (place) => {
      focus = focus === place ? null : place;
      refresh();
      byId("legend").querySelectorAll("button")[place].focus();
    });
    chart.update();
  };
  for (const name in palettes) {
    byId(`color-by-${name}`).disabled = name !== "op" && palettes[name].names.length < 2;
    byId(`color-by-${name}`).onclick = () => {
      [chosen, focus] = [name, null];
      refresh();
    };
  }
  byId("mark-path").onchange = refresh;
  refresh();
}

function offerGroups(chart) {
  byId("open-all").hidden = byId("fold-all").hidden = chart.groups.length === 0;
  for (const [id, isOpen] of [["open-all", true], ["fold-all", false]])
    byId(id).onclick = () => {
      for (const group of chart.groups) group.isOpen = isOpen;
      chart.update();
    };
}

function showTimeline() {
  const steps = data.steps.map(([start, end, number]) => ({ start, end, number }));
  const whole = { start: data.span[0], end: data.span[1] };
  const median = steps.find((step) => step.number === report.steps.median) ?? steps[steps.length >> 1] ?? whole;
  const chart = new Chart(byId("chart"), byId("overlay"), {
    sections: makeSections(),
    steps,
    whole,
    onView: ({ start, end }) => (byId("range").textContent = `${formatTime(end - start)} in view`),
    onHover: showDetails,
  });
  offerColorings(chart);
  offerGroups(chart);
  byId("zoom-in").onclick = () => chart.zoom(2);
  byId("zoom-out").onclick = () => chart.zoom(0.5);
  byId("show-all").onclick = () => chart.show(whole);
  byId("show-step").onclick = () => chart.show(median);
  byId("save-png").onclick = () => savePng(chart);
  byId("save-svg").onclick = () => saveSvg(chart);
  if (data.tasks.length < data.taskCount)
    byId("hint").append(` ${formatCount(data.tasks.length)} of ${formatCount(data.taskCount)} tasks are drawn.`);
  chart.show(median);
  return chart;
}

showSummary();
showWorkers();
showTables();
showSetup();
const chart = showTimeline();
