// The selected event in full: its content, its causes, and how to fork from it.

const MAX_LINKS = 12;

function drawDetail(event) {
  // Where the content follows, the row's excerpt of it would only say it twice.
  const lead = [(!event.parts.length || event.path || event.type === "error") && event.detail, event.meta].filter(Boolean);
  const facts = [`Event ${event.seq}`, event.type, `turn ${event.turn}`, `${duration(event.ms)} into the run`];
  return el(
    "div.stack",
    el(
      "div.heading",
      el("h2", badge(event), el("span", marked(event.label))),
      lead.length > 0 && el(`p.lead.${event.tone}`, marked(lead.join(" · "))),
      el("p.muted", facts.join(" · ")),
    ),
    event.against && el("p.muted", event.against),
    event.parts.map((part) => drawPart(part, true)),
    drawWhy(event),
    linkSection("Led to", edgesOutOf.get(event.seq) ?? [], (edge) => edge.to),
    drawFork(event),
    drawPart(event.attrs),
    event.inside && el("p.muted", "Events of this kind can come from inside the sandbox, where the agent could forge them."),
  );
}

/** The event's causes, back to the replies that set them off, and what the model said in those. */
function drawWhy(event) {
  const edges = new Set(edgesInto.get(event.seq));
  for (const edge of edges) {
    if (eventsBySeq.get(edge.from).type.startsWith("model.")) continue;
    for (const earlier of edgesInto.get(edge.from) ?? []) edges.add(earlier);
  }
  const nearest = [...new Map([...edges].map((edge) => [edge.from, edge])).values()].sort((a, b) => b.from - a.from);
  const section = linkSection("Why", nearest, (edge) => edge.from);
  const reply = nearest.map((edge) => eventsBySeq.get(edge.from)).find((cause) => cause.type === "model.response");
  for (const part of reply?.parts.filter((each) => ["assistant", "thinking"].includes(each.kind)) ?? []) {
    const title = part.kind === "thinking" ? "The model thought" : "The model said";
    section.append(drawPart({ ...part, title }, true));
  }
  return section;
}

function linkSection(title, edges, end) {
  if (!edges.length) return null;
  const links = edges.slice(0, MAX_LINKS).map((edge) => {
    const link = eventLink(eventsBySeq.get(end(edge)));
    if (edge.kind === "inferred") link.append(el("span.inferred", { title: edge.rule }, `inferred: ${edge.rule}`));
    return link;
  });
  const more = edges.length > MAX_LINKS && el("p.muted", `and ${count(edges.length - MAX_LINKS)} more in the graph`);
  return el("section.stack.tight", el("h3", title), el("div.card", links), more);
}

/** Quotes a word for a POSIX shell. */
function shellQuote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

function forkCommand(seq, model) {
  const words = ["orca", "replay", data.run.id, "--from", String(seq), ...(model ? ["--model", model] : [])];
  return words.map(shellQuote).join(" ");
}

/** Commands that ask the model again for the reply that led here, or that go on from here. */
function drawFork(event) {
  const replies = [...ancestorsOf(event.seq)].filter((seq) => eventsBySeq.get(seq).type === "model.response");
  const turn = replies.length ? eventsBySeq.get(replies.reduce((a, b) => Math.max(a, b))).turn : event.turn;
  const points = [
    data.checkpoints.findLast((point) => point.turn < turn && point.seq < event.seq),
    data.checkpoints.find((point) => point.seq === event.seq),
  ].filter(Boolean);
  if (!points.length) return null;
  const model = el("input.model", { placeholder: "on another model", "aria-label": "Model", spellcheck: false });
  const commands = el("div.stack.tight");
  model.oninput = () =>
    commands.replaceChildren(
      ...points.map((point) => {
        const purpose = point.seq === event.seq ? "Go on from here" : `Redo turn ${point.turn + 1}`;
        return commandLine(forkCommand(point.seq, model.value.trim()), purpose);
      }),
    );
  model.oninput();
  return el("section.stack.tight.fork", el("div.between", el("h3", "Fork"), model), commands);
}
