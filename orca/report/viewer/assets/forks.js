// This run's forks, side by side with what the run itself did from the same checkpoint.

const VERDICTS = { pass: "check passed", fail: "check failed", error: "check did not run" };

function forksView() {
  if (!data.forks.length) {
    const node = empty("No forks yet", "Run the same task on other models, and let your own check judge them.");
    node.append(commandLine(`orca compare ${data.run.id} --models MODEL,MODEL --verify 'make test'`));
    return { node };
  }
  return { node: el("div.groups", data.forks.map(drawForkGroup)) };
}

function drawForkGroup({ seq, original, forks }) {
  const turn = eventsBySeq.get(seq)?.turn;
  const title = turn ? `After turn ${turn}` : turn === 0 ? "From the start" : "From a lost event";
  const link = eventsBySeq.has(seq) && el("button.chip", { onclick: () => go("timeline", seq) }, `event ${seq}`);
  const head = el("div.group", el("h2", title), link, el("span.muted", "All that follows counts from there."));
  return [head, el("div.forks", drawForkColumn(original, true), forks.map((fork) => drawForkColumn(fork, false)))];
}

function drawForkColumn(fork, isOriginal) {
  const status = isOriginal ? el("span.status.own", "this run") : fork.verdict && el(`span.status.${fork.verdict}`, VERDICTS[fork.verdict]);
  const head = el("div.heading", el("h2.between", el("span", fork.model), status), el("p.muted", fork.id));
  if (fork.unreadable) return el("section.card", head, el("div.cut", fork.unreadable));
  const priced = fork.turns.every((turn) => turn.cost !== null);
  const figures = el(
    "div.stack.tight",
    el(
      "div.stats",
      stat("Exit", fork.exit ?? "none"),
      stat("Turns", count(fork.turns.length)),
      stat("Tokens", compact(sum(fork.turns, allTokens))),
      stat("Cost", dollars(priced ? sum(fork.turns, (turn) => turn.cost) : null)),
    ),
    fork.problems.map((problem) => finding("bad", problem)),
  );
  const steps = fork.steps.map((step) =>
    el("div.link", el("span.label", marked(step.label)), el("span.detail", marked(step.detail))),
  );
  const section = (title, ...content) => el("div.stack.tight", el("h3", title), content);
  const unlisted = fork.calls > steps.length && el("p.muted", `The first ${steps.length} are listed.`);
  const none = (text) => el("p.muted", text);
  return el(
    `section.card.${isOriginal ? "own" : ""}`,
    head,
    figures,
    section(plural(fork.calls, "tool call"), steps.length > 0 && el("div.card", steps), unlisted),
    section("Last words", fork.answer ? drawPart(fork.answer, true) : none("The model said nothing.")),
    section("Changes", fork.changes?.length ? gradually(fork.changes, drawFile, 10) : none(fork.changes ? "None." : "Unknown.")),
    el("div", fork.check && section("Check", drawPart(fork.check, true))),
    !isOriginal && commandLine(`orca ui ${fork.id}`),
  );
}
