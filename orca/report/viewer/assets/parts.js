// An event's content: prose, program output and diffs.

const PREVIEW_LINES = 16;
const FOLDED = new Set(["system", "tools", "context", "raw"]);

/** With `brief`, a long part starts with its first lines only. */
function drawPart(part, brief = false) {
  const matches = state.pattern?.test(part.text);
  if (FOLDED.has(part.kind) && !matches) {
    const size = el("span.muted", plural(part.text.length + part.cut, "character"));
    return el(`div.part.${part.kind}`, folded([part.title, size], () => partBody(part, part.text)));
  }
  const lines = part.text.replace(/\n$/, "").split("\n");
  const shortened = brief && !matches && lines.length > PREVIEW_LINES + 4;
  const node = el(
    `div.part.${part.kind}`,
    part.title && el("div.part-title", marked(part.title)),
    partBody(part, (shortened ? lines.slice(0, PREVIEW_LINES) : lines).join("\n")),
  );
  if (shortened) {
    const onclick = () => node.replaceWith(drawPart(part));
    node.append(el("button.expand", { onclick }, `Show all ${count(lines.length)} lines`));
  }
  return node;
}

function partBody(part, text) {
  const body = part.kind === "diff" ? drawDiff(text) : el("pre", marked(text));
  const cut = `${plural(part.cut, "more character")} left out of this page; \`orca show\` prints an event in full.`;
  return el("div.part-body", text && body, part.cut > 0 && el("div.cut", cut));
}

function drawDiff(text) {
  let before = 0;
  let after = 0;
  const line = (kind, left, right, content) =>
    el(`div.line.${kind}`, el("span.number", left), el("span.number", right), el("span.code", marked(content)));
  const lines = text.split("\n").map((content) => {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(content);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (content[0] === "+") return line("added", "", after++, content);
    if (content[0] === "-") return line("removed", before++, "", content);
    return content[0] === " " ? line("same", before++, after++, content) : line("hunk", "", "", content);
  });
  return el("div.lines", lines);
}

const badge = (event) => el(`span.badge.kind-${event.family}`, event.kind);

/** One line that names an event and opens it in the timeline. */
function eventLink(event, ...extra) {
  return el(
    `button.link.${event.tone}`,
    { onclick: () => go("timeline", event.seq) },
    el("span.seq", event.seq),
    badge(event),
    el("span.label", marked(event.label)),
    el("span.detail", marked(event.detail)),
    extra,
  );
}

function lineCounts({ insertions, deletions }) {
  return el("span.counts", el("span.plus", `+${count(insertions)}`), el("span.minus", `−${count(deletions)}`));
}

/** A file's change, as a card. */
function drawFile(file) {
  const head = el(
    "div.card-head",
    el(`span.status.${file.status}`, file.status),
    el("span.path", marked(file.path)),
    lineCounts(file),
  );
  return el("section.card.file", head, drawPart(file.diff, true));
}

const promptTokens = (usage) => usage.input + usage.cacheRead + usage.cacheWrite;
const allTokens = (usage) => promptTokens(usage) + usage.output;

function turnSummary(turn) {
  const usage = usageByTurn.get(turn);
  if (!usage) return "";
  const cost = usage.cost === null ? "" : ` · ${dollars(usage.cost)}`;
  return `${compact(promptTokens(usage))} in · ${compact(usage.output)} out${cost}`;
}

const turnName = (turn) => (turn ? `Turn ${turn}` : "Start");
const nothingFound = () => empty("Nothing matches", "Press Esc to clear the search.");
