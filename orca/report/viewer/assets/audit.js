// What the run did that is risky, and the processes that did it.

const SEVERITY_TONES = { high: "bad", medium: "warn", low: "own" };
const gravest = data.audit.findings.filter((each) => each.severity === "high");

function auditView() {
  const { headline, incomplete, findings, branches, processes } = data.audit;
  const matches = (...texts) => !state.pattern || texts.flat(2).some((text) => state.pattern.test(text));
  const cards = findings.filter((each) => matches(each.rule, each.message, each.trail));
  const lines = branches.filter((each) => matches(each.command, each.facts));
  const part = branches.length < processes ? `${count(branches.length)} of ` : "";
  return {
    node: el(
      "div.page.stack",
      el("h2", `Findings: ${headline}`),
      incomplete.map((reason) => el("p.lead.warn", `Incomplete: ${reason}`)),
      cards.length > 0 && gradually(cards, drawFinding),
      processes > 0 && el("h2", `${part}${count(processes)} ${processes === 1 ? "process" : "processes"}`),
      lines.length > 0 && el("section.card.tree", lines.map(drawBranch)),
    ),
  };
}

const severityBadge = (severity) => el(`span.status.${SEVERITY_TONES[severity]}`, severity);

function drawFinding({ seq, rule, severity, message, trail }) {
  const head = el("div.card-head", severityBadge(severity), el("strong.path", marked(rule)));
  if (eventsBySeq.has(seq)) head.append(el("button.chip", { onclick: () => go("timeline", seq) }, `Event ${seq}`));
  const evidence = trail.map(([name, text]) => [el("dt.muted", name), el("dd", el("code", marked(text)))]);
  return el("section.card.risk", head, el("p", withCode(message)), el("dl", evidence));
}

function drawBranch({ depth, seq, command, facts, worst }) {
  const attributes = { title: command, style: { paddingLeft: `${12 + depth * 16}px` }, onclick: () => go("timeline", seq) };
  return el("button.branch", attributes, worst && severityBadge(worst), el("span.label", marked(command)), el("span.meta.muted", marked(facts)));
}
