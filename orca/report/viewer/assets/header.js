// What the run was, how it ended, and what deserves a look.

const SHOWN_FINDINGS = 4;

function stat(name, value, tone = "") {
  return el(`div.stat.${tone}`, el("span.muted", name), el("strong", value));
}

function drawHeader() {
  const { run, changes } = data;
  const origin = run.forkPoint === null ? `replay of ${run.parent}` : `fork of ${run.parent} at ${run.forkPoint}`;
  const started = new Date(run.started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const facts = [run.id, run.agent, run.model, run.parent && origin, run.cwd, run.branch, started];
  const lines = changes && {
    insertions: sum(changes, (file) => file.insertions),
    deletions: sum(changes, (file) => file.deletions),
  };
  document.title = `${run.id} · orca`;
  byId("header").append(
    el("div.logo", drawLogo(), el("span", "orca")),
    el(
      "div.title",
      el("h1", { title: `${run.title}\n\n${run.command}` }, run.title),
      el("p.facts", facts.filter(Boolean).map((fact) => el("span", fact))),
    ),
    el(
      "div.stats",
      stat("Exit", run.exit ?? "none", run.exit === 0 ? "good" : "bad"),
      stat("Time", duration(run.ms)),
      stat("Turns", count(run.turns)),
      stat("Tokens", compact(allTokens(run.usage))),
      stat(run.usage.replayed.calls ? "Live cost" : "Cost", dollars(run.usage.live.cost)),
      lines && stat(plural(changes.length, "file"), lineCounts(lines)),
    ),
  );
}

/** A fin above the water. */
function drawLogo() {
  return svg(
    "svg",
    { viewBox: "0 0 32 32", width: 30, height: 30, "aria-hidden": true },
    svg("rect", { width: 32, height: 32, rx: 8 }),
    svg("path.fin", { d: "M7 20.5C10 13 14.5 8 21.5 6.5C19.3 11.5 19.8 16.5 24.5 20.5Z" }),
    svg("path.wave", { d: "M6 25q2.5-2.4 5 0t5 0t5 0t5 0" }),
  );
}

function drawAttention(limit = SHOWN_FINDINGS) {
  const all = [
    ...gravest.map(({ rule, message }) => ["bad", `${rule}: ${message}`, () => go("audit")]),
    ...data.attention.map(({ seq, message, tone }) => [tone, message, () => go("timeline", seq)]),
  ];
  const findings = all.slice(0, limit).map((each) => finding(...each));
  const hidden = all.length - findings.length;
  const more = hidden > 0 ? [el("button.chip", { onclick: () => drawAttention(Infinity) }, `${hidden} more`)] : [];
  const limits = data.limits.map((message) => finding("limit", message));
  byId("attention").replaceChildren(...findings, ...more, ...limits);
}
