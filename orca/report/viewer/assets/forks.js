// This run's forks, side by side.

function forksView() {
  if (!data.forks.length) {
    const node = empty("No forks yet", "Run the same task on other models, and let your own check judge them.");
    node.append(commandLine(`orca compare ${data.run.id} --models MODEL,MODEL --verify 'make test'`));
    return { node };
  }
  return { node: el("div.forks", data.forks.map(drawForkColumn)) };
}

function drawForkColumn(fork) {
  const head = el(
    "div.heading",
    el("h2", fork.verdict && el(`span.status.${fork.verdict}`, fork.verdict), el("span", fork.model)),
    el("p.muted", `${fork.id} · from event ${fork.forkPoint}`),
  );
  if (fork.problem) return el("section.stack", head, el("div.cut", fork.problem));
  const figures = el(
    "div.stats.card",
    stat("Exit", fork.exit ?? "–"),
    stat("Time", duration(fork.ms)),
    stat("Live tokens", compact(allTokens(fork.usage.live))),
    stat("Live cost", dollars(fork.usage.live.cost)),
  );
  const steps = fork.steps.map((step) =>
    el("div.link", el("span.label", marked(step.label)), el("span.detail", marked(step.detail))),
  );
  const section = (title, ...content) => el("div.stack.tight", el("h3", title), content);
  const unlisted = fork.calls > steps.length && el("p.muted", `The first ${steps.length} are listed.`);
  const none = (text) => el("p.muted", text);
  return el(
    "section.stack",
    head,
    figures,
    section("Check", fork.check ? drawPart(fork.check, true) : none("No --verify command was run.")),
    section(`Live tool calls: ${count(fork.calls)}`, steps.length > 0 && el("div.card", steps), unlisted),
    section("Last words", fork.answer ? drawPart(fork.answer, true) : none("The model said nothing.")),
    section("Changes", fork.changes?.length ? fork.changes.map(drawFile) : none(fork.changes ? "None." : "Unknown.")),
    commandLine(`orca ui ${fork.id}`),
  );
}
