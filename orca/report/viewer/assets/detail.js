// The selected event in full: its content, its causes, and how to fork from it.

const MAX_LINKS = 12;

function drawDetail(event) {
  const facts = [`Event ${event.seq}`, event.type, `turn ${event.turn}`, `${duration(event.ms)} into the run`];
  return el(
    "div.stack",
    el(
      "div.heading",
      el("h2", badge(event), el("span", marked(event.label))),
      (event.detail || event.meta) &&
        el(`p.lead.${event.tone}`, marked([event.detail, event.meta].filter(Boolean).join(" · "))),
      el("p.muted", facts.join(" · ")),
    ),
    event.inside && el("p.muted", "Reported from inside the sandbox, where the agent could forge it."),
    event.parts.map((part) => drawPart(part)),
    drawWhy(event),
    linkSection("Led to", edgesOutOf.get(event.seq) ?? [], (edge) => edge.to),
    drawFork(event),
    drawPart(event.attrs),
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
    const guess = edge.kind === "inferred" && el("span.inferred", { title: edge.rule }, "inferred");
    return eventLink(eventsBySeq.get(end(edge)), guess);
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

function drawFork(event) {
  const seq = data.checkpoints.findLast((each) => each <= event.seq);
  if (seq === undefined) return null;
  const model = el("input.model", { placeholder: "another model", "aria-label": "Model", spellcheck: false });
  const line = el("div", commandLine(forkCommand(seq)));
  model.oninput = () => line.replaceChildren(commandLine(forkCommand(seq, model.value.trim())));
  const title = seq === event.seq ? "Fork from here" : `Fork from the checkpoint before, at ${seq}`;
  return el("section.stack.tight.fork", el("div.between", el("h3", title), model), line);
}
