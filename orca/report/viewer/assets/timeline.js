// Every event in order. Only the rows in sight exist, so a long run opens as fast as a short one.

const ROW_HEIGHT = 30;
const SPARE_ROWS = 20;

function timelineView() {
  if (!state.shown.length) return { node: state.pattern ? nothingFound() : empty("No events", "The run is empty.") };
  const listed = (event) => !event.routine || state.routine || state.pattern || event.seq === state.seq;
  const events = state.shown.filter(listed);
  const rows = events.flatMap((event, index) =>
    event.turn === events[index - 1]?.turn ? [{ event }] : [{ turn: event.turn }, { event }],
  );
  const sheet = el("div.rows", { style: { height: `${rows.length * ROW_HEIGHT}px` } });
  const list = el("div.list", { role: "listbox", "aria-label": "Events", tabindex: 0, onscroll: paint }, sheet);
  const pane = el("aside.pane");
  const overview = drawOverview(data.events.filter(listed));
  new ResizeObserver(paint).observe(list);

  function paint() {
    const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const inSight = rows.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    sheet.style.paddingTop = `${first * ROW_HEIGHT}px`;
    sheet.replaceChildren(...inSight.map((row) => (row.event ? eventRow(row.event) : turnRow(row.turn))));
  }

  function select() {
    const top = rows.findIndex((row) => row.event?.seq === state.seq) * ROW_HEIGHT;
    if (top < 0) return redraw();
    const highest = top - 2 * ROW_HEIGHT;
    const lowest = top + 3 * ROW_HEIGHT - list.clientHeight;
    const far = list.scrollTop < lowest - 3 * ROW_HEIGHT || list.scrollTop > highest + 3 * ROW_HEIGHT;
    list.scrollTop = far ? (highest + lowest) / 2 : Math.min(Math.max(list.scrollTop, lowest), highest);
    list.setAttribute("aria-activedescendant", `event-${state.seq}`);
    paint();
    overview.select();
    pane.replaceChildren(drawDetail(eventsBySeq.get(state.seq)));
    pane.scrollTop = 0;
  }

  return { node: el("div.split", el("div.column", overview.node, list, routineSwitch()), pane), select, events };
}

function toggleRoutine() {
  state.routine = !state.routine;
  redraw();
}

function routineSwitch() {
  const hidden = data.events.filter((event) => event.routine).length;
  const label = `${state.routine ? "Hide" : "Show"} ${plural(hidden, "routine event")}`;
  const title = "Requests that only carry results, snapshots without a change, and the agent's housekeeping (a)";
  return hidden > 0 && !state.pattern && el("button.expand", { onclick: toggleRoutine, title }, label);
}

function turnRow(turn) {
  return el("div.turn", el("strong", turnName(turn)), el("span.rule"), el("span", turnSummary(turn)));
}

function eventRow(event) {
  const selected = event.seq === state.seq;
  return el(
    `div.row.${event.tone}.${event.routine ? "quiet" : ""}`,
    { id: `event-${event.seq}`, role: "option", "aria-selected": selected, onclick: () => go("timeline", event.seq) },
    el("span.seq", event.seq),
    badge(event),
    el("span.label", marked(event.label)),
    el("span.detail", marked(event.detail)),
    el("span.meta", marked(event.meta)),
  );
}
