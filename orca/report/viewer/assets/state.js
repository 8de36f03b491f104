// The run, as document.py describes it, and what the reader has selected and searched for.

const data = JSON.parse(byId("data").textContent);
const eventsBySeq = new Map(data.events.map((event) => [event.seq, event]));
const edgesInto = groupBy(data.edges, (edge) => edge.to);
const edgesOutOf = groupBy(data.edges, (edge) => edge.from);
const usageByTurn = new Map(data.run.usage.turns.map((usage) => [usage.turn, usage]));

const state = {
  view: "timeline",
  seq: (data.attention[0] ?? data.events.find((event) => event.type === "model.request") ?? data.events[0])?.seq,
  /** The search words as a pattern, or null. */
  pattern: null,
  /** The events that hold every search word. */
  shown: data.events,
  /** Whether the timeline lists housekeeping too. */
  routine: false,
};

const MAX_MARKS = 200;

function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const literals = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  state.pattern = words.length ? new RegExp(`(${literals.join("|")})`, "i") : null;
  state.shown = data.events.filter((event) => words.every((word) => searchable(event).includes(word)));
}

function searchable(event) {
  const { type, kind, label, detail, meta, attrs, parts } = event;
  event.searchable ??= [type, kind, label, detail, meta, attrs.text, ...parts.flatMap((part) => [part.title, part.text])]
    .join("\n")
    .toLowerCase();
  return event.searchable;
}

/** Text, with the search words marked. */
function marked(text) {
  if (!state.pattern) return text;
  const pieces = text.split(state.pattern);
  const rest = pieces.splice(2 * MAX_MARKS).join("");
  return [...pieces.map((piece, index) => (index % 2 ? el("mark", piece) : piece)), rest];
}

/** The event and all that led to it, over recorded and inferred edges. */
function ancestorsOf(seq) {
  const found = new Set([seq]);
  for (const each of found) {
    for (const edge of edgesInto.get(each) ?? []) found.add(edge.from);
  }
  return found;
}
