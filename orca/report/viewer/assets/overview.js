// The whole run in one strip: where the failures, the edits and the search's matches lie.

const MAX_TICKS = 160;

/** `select` moves the strip's marker to the selected event. */
function drawOverview(events) {
  const matching = new Set(state.shown);
  const weight = (event) => (matching.has(event) ? 1 + (event.tone === "bad" ? 3 : event.tone ? 2 : event.path ? 1 : 0) : 0);
  const step = Math.ceil(events.length / MAX_TICKS);
  const stretches = [...groupBy(events.entries(), ([index]) => Math.floor(index / step)).values()];
  const ticks = stretches.map((stretch) => {
    const event = stretch.map(([, each]) => each).reduce((a, b) => (weight(b) > weight(a) ? b : a));
    const title = `${turnName(event.turn)}: ${event.label} ${event.detail}`;
    const spec = `i.tick.weight-${weight(event)}.kind-${event.family}.${event.tone}`;
    return el(spec, { title, onclick: () => go("timeline", event.seq) });
  });
  function select() {
    const at = Math.floor(events.findLastIndex((event) => event.seq <= state.seq) / step);
    ticks.forEach((tick, index) => tick.classList.toggle("here", index === at));
  }
  return { node: el("div.overview", { "aria-hidden": true }, ticks), select };
}
