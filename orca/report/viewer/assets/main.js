// Views, the address's #view/seq, search and the keyboard.

const VIEWS = new Map([
  ["timeline", { title: "Timeline", draw: timelineView, count: data.events.length }],
  ["conversation", { title: "Conversation", draw: conversationView }],
  ["changes", { title: "Changes", draw: changesView, count: data.changes?.length }],
  ["graph", { title: "Graph", draw: graphView }],
  ["cost", { title: "Cost", draw: usageView }],
  ["divergences", { title: "Divergences", draw: divergencesView, count: data.events.filter(isDivergence).length }],
  ["forks", { title: "Forks", draw: forksView, count: sum(data.forks, (group) => group.forks.length) }],
  ["audit", { title: "Audit", draw: auditView, count: data.audit.findings.length }],
]);
if (data.served) VIEWS.set("project", { title: "All runs", draw: projectView });
const THEMES = ["Auto", "Light", "Dark"];
const searchBox = byId("search");

/** What the open view returned: its `node`, and, if it has a selection, `select` and the `events` to move among. */
let current = null;

function go(view, seq = state.seq) {
  const address = `#${view}/${seq ?? ""}`;
  if (view === state.view) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  show(view, seq);
}

function show(view, seq) {
  const hiddenBySearch = seq !== state.seq && !state.shown.includes(eventsBySeq.get(seq));
  const stale = !current || view !== state.view || hiddenBySearch;
  Object.assign(state, { view, seq });
  if (hiddenBySearch) search((searchBox.value = ""));
  if (stale) redraw();
  else current.select?.();
}

function redraw() {
  current = VIEWS.get(state.view).draw();
  byId("view").replaceChildren(current.node);
  byId("view").scrollTop = 0;
  byId("found").textContent = state.pattern ? plural(state.shown.length, "event") : "";
  for (const tab of byId("tabs").children) tab.setAttribute("aria-selected", tab.dataset.view === state.view);
  current.select?.();
}

function followAddress() {
  const [view, number] = location.hash.slice(1).split("/");
  const seq = Number.parseInt(number);
  show(VIEWS.has(view) ? view : gravest.length ? "audit" : "timeline", eventsBySeq.has(seq) ? seq : state.seq);
}

function applySearch() {
  search(searchBox.value);
  if (state.shown.length && !state.shown.includes(eventsBySeq.get(state.seq))) state.seq = state.shown[0].seq;
  redraw();
}

function nextTheme() {
  const theme = THEMES[(THEMES.indexOf(byId("theme").textContent) + 1) % THEMES.length];
  document.documentElement.dataset.theme = byId("theme").textContent = theme;
}

const after = (events) => events.filter((event) => event.seq > state.seq);
const before = (events) => events.filter((event) => event.seq < state.seq);
const turnStarts = (events) => events.filter((event, index) => event.turn !== events[index - 1]?.turn);
const isFailure = (event) => event.tone === "bad";
const next = (events) => after(events)[0];
const previous = (events) => before(events).at(-1);

/** Keys that pick one of the view's events. */
const MOVES = {
  j: next,
  k: previous,
  ArrowDown: next,
  ArrowUp: previous,
  "]": (events) => next(turnStarts(events)),
  "[": (events) => previous(turnStarts(events)),
  e: (events) => after(events).find(isFailure) ?? events.find(isFailure),
  Home: (events) => events[0],
  End: (events) => events.at(-1),
};

const ACTIONS = {
  "/": () => searchBox.select(),
  "?": () => byId("help").showModal(),
  a: toggleRoutine,
  t: nextTheme,
  Escape: () => {
    searchBox.value = "";
    searchBox.blur();
    applySearch();
  },
  ...Object.fromEntries([...VIEWS.keys()].map((view, index) => [index + 1, () => go(view)])),
};

function onKey(press) {
  const { key, target } = press;
  if (press.metaKey || (press.ctrlKey && !press.altKey) || byId("help").open) return;
  if (target === searchBox && key === "Enter") return searchBox.blur();
  const typing = target.matches("input") && !(target === searchBox && /^(Escape|Arrow(Up|Down))$/.test(key));
  if (typing) return;
  if (MOVES[key] && current.events) {
    const event = MOVES[key](current.events);
    if (event) go(state.view, event.seq);
  } else if (ACTIONS[key]) ACTIONS[key]();
  else return;
  press.preventDefault();
}

for (const [view, { title, count: n }] of VIEWS) {
  const attributes = { role: "tab", "data-view": view, onclick: () => go(view) };
  byId("tabs").append(el("button", attributes, title, n > 0 && el("span.count", count(n))));
}
drawHeader();
drawAttention();
nextTheme();
followAddress();
searchBox.oninput = applySearch;
byId("theme").onclick = nextTheme;
byId("keys").onclick = ACTIONS["?"];
addEventListener("popstate", followAddress);
addEventListener("keydown", onKey);
