// The causal graph. lanes.py has placed the nodes; this draws the rows around the selected one.

const NODE = { width: 190, height: 44, across: 226, down: 58, left: 24, top: 16 };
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
    el("span", state.pattern ? "The matches are lit." : "What led to the selected event is lit."),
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
    drawing.querySelector(`[data-seq="${centre.seq}"]`).scrollIntoView({ block: "nearest", inline: "nearest" });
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
  const isLit = (edge) => lit.has(edge.to);
  const paths = [...edges].sort((a, b) => isLit(a) - isLit(b)).map((edge) => {
    const d = edgePath(corner(placeOf.get(edge.from)), corner(placeOf.get(edge.to)));
    return svg(`path.edge.${edge.kind}.${isLit(edge) ? "lit" : ""}`, { d }, svg("title", edge.rule));
  });
  const matching = new Set(state.shown.map((event) => event.seq));
  const nodes = places.map((place) => {
    const event = eventsBySeq.get(place.seq);
    const [left, top] = corner(place).map((n) => `${n}px`);
    const style = { left, top, width: `${NODE.width}px`, height: `${NODE.height}px` };
    return el(
      `button.node.kind-${event.family}.${event.tone}.${(state.pattern ? matching : lit).has(event.seq) ? "lit" : ""}`,
      { style, "data-seq": event.seq, "aria-current": event.seq === state.seq, onclick: () => go("graph", event.seq) },
      el("span.between", el("span.label", marked(event.label)), el("span.seq", event.seq)),
      el("span.detail", marked(event.detail || event.type)),
    );
  });
  const style = { width: `${width}px`, height: `${height}px` };
  return el("div.graph", { style }, svg("svg", { width, height }, paths), nodes);
}

/** Down the gutter beside the source, then along the target's row, which lanes.py has kept clear. */
function edgePath([x1, y1], [x2, y2]) {
  const { width, height, down, across } = NODE;
  if (x1 === x2 && y2 - y1 === down) return `M${x1 + width / 2},${y1 + height} V${y2}`;
  const [a, b] = [y1 + height / 2, y2 + height / 2];
  const [from, to] = [x1 < x2 ? x1 + width : x1, x1 > x2 ? x2 + width : x2];
  if (a === b) return `M${from},${a} H${to}`;
  const gutter = from + ((across - width) / 3) * (x1 < x2 ? 1 : -1);
  const [out, onward, fall] = [gutter - from, to - gutter, b - a].map((distance) => 8 * Math.sign(distance));
  return `M${from},${a} H${gutter - out} q${out},0 ${out},${fall} V${b - fall} q0,${fall} ${onward},${fall} H${to}`;
}
