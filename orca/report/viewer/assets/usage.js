// Tokens and cost, turn by turn.

const TOKEN_KINDS = { cacheRead: "Cache read", cacheWrite: "Cache write", input: "Input", output: "Output" };

function usageView() {
  const { turns, uncounted } = data.run.usage;
  if (!turns.length) return { node: empty("No usage", "No reply in this run reported its tokens.") };
  const tokens = (turn) => Object.keys(TOKEN_KINDS).map((kind) => [kind, turn[kind]]);
  const key = Object.entries(TOKEN_KINDS).map(([kind, name]) => el("span", el(`i.swatch.${kind}`), name));
  const priced = turns.some((turn) => turn.cost !== null);
  const charts = el(
    "div.charts",
    drawChart(turns, "Tokens by turn", key, tokens, compact),
    priced && drawChart(turns, "Cost by turn", [], (turn) => [["cost", turn.cost ?? 0]], dollars),
  );
  const notes = [
    "Costs are estimates from list prices, or from the prices in your config; a dash is an unknown price.",
    turns.some((turn) => !turn.live) && " Turns marked “replayed” were answered from the recording, at no new cost.",
    uncounted > 0 && ` The provider gave no counts for ${plural(uncounted, "call")}.`,
  ];
  return { node: el("div.page.stack", charts, el("div.card", usageTable(turns)), el("p.muted", notes)) };
}

const goToTurn = (turn) => go("timeline", data.events.find((event) => event.turn === turn).seq);

/** Stacked bars. `segments(turn)` gives [class, amount] pairs, from the bottom up. */
function drawChart(turns, title, key, segments, format) {
  const total = (turn) => sum(segments(turn), ([, amount]) => amount);
  const highest = turns.reduce((most, turn) => Math.max(most, total(turn)), 0);
  const bars = turns.map((turn) =>
    el(
      "div.bar",
      { title: `Turn ${turn.turn}: ${format(total(turn))}`, onclick: () => goToTurn(turn.turn) },
      segments(turn).map(([kind, amount]) => el(`i.${kind}`, { style: { height: `${(100 * amount) / highest}%` } })),
    ),
  );
  return el(
    "section.card.chart",
    el("div.between", el("h3", title), el("div.legend", key)),
    el("div.muted", format(highest)),
    el(`div.bars.${bars.length > 60 ? "dense" : ""}`, bars),
    el("div.between.muted", el("span", turnName(turns[0].turn)), el("span", turnName(turns.at(-1).turn))),
  );
}

function usageTable(turns) {
  const cells = (usage) => [...Object.keys(TOKEN_KINDS).map((kind) => count(usage[kind])), dollars(usage.cost)];
  const rows = turns.map((turn) =>
    el(
      "tr",
      el("td", el("button.chip", { onclick: () => goToTurn(turn.turn) }, turn.turn)),
      el("td", turn.model, !turn.live && el("span.muted", " replayed")),
      cells(turn).map((cell) => el("td", cell)),
    ),
  );
  const total = el("tr.total", el("td", "Total"), el("td"), cells(data.run.usage).map((cell) => el("td", cell)));
  return table(["Turn", "Model", ...Object.values(TOKEN_KINDS), "Cost"], [rows, total]);
}
