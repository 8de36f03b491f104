// The causal graph. lanes.py has placed the nodes; this draws the rows around the selected one.

const NODE = { width: 236, height: 44, across: 272, down: 62, left: 24, top: 16 };
const GRAPH_ROWS = 120;

function graphView() {
  const { lanes, places } = data.graph;
  if (!places.length) return { node: empty("No causes", "No event of this run names another as its cause.") };
  const placeOf = new Map(places.map((place) => [place.seq, place]));
  const width = 2 * NODE.left + (lanes.length - 1) * NODE.across + NODE.width;
  const heads = lanes.map((name) => el("span", { style: { width: `${NODE.across}px` } }, name));
  const drawing = el("div.drawing");
  const board = el("div.board", el("div.lanes", { style: { width: `${width}px` } }, heads), drawing);
  const pane = el("aside.pane");
  const legend = el(
    "div.legend",
    el("span", el("i.solid"), "recorded"),
    el("span", el("i.dashed"), "inferred, never stored"),
    el("span", "What led to the selected event is lit."),
  );

  function select() {
    const centre = places.find((place) => place.seq >= state.seq) ?? places.at(-1);
    const first = Math.max(0, (Math.floor((3 * centre.row) / GRAPH_ROWS) - 1) * (GRAPH_ROWS / 3));
    const drawn = places.filter((place) => place.row >= first && place.row < first + GRAPH_ROWS);
    const more = (text, place) => place && el("button.expand", { onclick: () => go("graph", place.seq) }, text);
    drawing.replaceChildren(
      el(
        "div",
        more("Earlier events", places.findLast((place) => place.row < first)),
        drawGraph(drawn, placeOf, width),
        more("Later events", places.find((place) => place.row >= first + GRAPH_ROWS)),
      ),
    );
    drawing.querySelector(`[data-seq="${centre.seq}"]`).scrollIntoView({ block: "nearest" });
    pane.replaceChildren(drawDetail(eventsBySeq.get(state.seq)));
  }

  const events = state.shown.filter((event) => placeOf.has(event.seq));
  return { node: el("div.split.wide", el("div.column", board, legend), pane), select, events };
}

function drawGraph(places, placeOf, width) {
  const corner = ({ lane, row }) => [NODE.left + lane * NODE.across, NODE.top + (row - places[0].row) * NODE.down];
  const lit = placeOf.has(state.seq) ? ancestorsOf(state.seq) : placeOf;
  const height = corner(places.at(-1))[1] + NODE.height + NODE.top;
  const edges = new Set(places.flatMap(({ seq }) => [...(edgesInto.get(seq) ?? []), ...(edgesOutOf.get(seq) ?? [])]));
  const paths = [...edges].map((edge) => {
    const d = edgePath(corner(placeOf.get(edge.from)), corner(placeOf.get(edge.to)));
    return svg(`path.edge.${edge.kind}.${lit.has(edge.to) ? "lit" : ""}`, { d }, svg("title", edge.rule));
  });
  const nodes = places.map((place) => {
    const event = eventsBySeq.get(place.seq);
    const [left, top] = corner(place).map((n) => `${n}px`);
    const style = { left, top, width: `${NODE.width}px`, height: `${NODE.height}px` };
    return el(
      `button.node.kind-${event.family}.${event.tone}.${lit.has(event.seq) ? "lit" : ""}`,
      { style, "data-seq": event.seq, "aria-current": event.seq === state.seq, onclick: () => go("graph", event.seq) },
      el("span.between", el("span.label", marked(event.label)), el("span.seq", event.seq)),
      el("span.detail", marked(event.detail || event.type)),
    );
  });
  const style = { width: `${width}px`, height: `${height}px` };
  return el("div.graph", { style }, svg("svg", { width, height }, paths), nodes);
}

/** Straight down within a lane, and a curve from side to side between lanes. */
function edgePath([x1, y1], [x2, y2]) {
  const { width, height, down } = NODE;
  if (x1 === x2 && y2 - y1 === down) return `M${x1 + width / 2},${y1 + height} V${y2}`;
  const [a, b] = [y1 + height / 2, y2 + height / 2];
  if (x1 === x2) return `M${x1},${a} C${x1 - 22},${a} ${x2 - 22},${b} ${x2},${b}`;
  const [from, to] = x1 < x2 ? [x1 + width, x2] : [x1, x2 + width];
  return `M${from},${a} C${(from + to) / 2},${a} ${(from + to) / 2},${b} ${to},${b}`;
}
