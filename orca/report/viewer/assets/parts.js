// An event's content: prose, program output and diffs.

const PREVIEW_LINES = 16;
const FOLDED = new Set(["system", "tools", "context", "raw"]);
const PROSE = new Set(["user", "assistant", "thinking", "notice"]);
const OUTPUT = new Set(["stdout", "stderr"]);

/** With `brief`, a long part starts shortened. Output keeps its end, where programs say how it went. */
function drawPart(part, brief = false) {
  const matches = state.pattern?.test(part.text);
  const node = el(`div.part.${part.kind}`);
  if (FOLDED.has(part.kind) && !matches) {
    const size = el("span.muted", plural(part.text.length + part.cut, "character"));
    node.append(folded([part.title, size], () => el("div", partBody(part, part.text), cutNotice(part))));
    return node;
  }
  const lines = part.text.replace(/\n$/, "").split("\n");
  const body = (some) => partBody(part, some.join("\n"));
  const tail = OUTPUT.has(part.kind) ? PREVIEW_LINES / 2 : 0;
  const onclick = () => node.replaceWith(drawPart(part));
  const shortened = () => [
    body(lines.slice(0, PREVIEW_LINES - tail)),
    el("button.expand", { onclick }, `Show ${plural(lines.length - PREVIEW_LINES, "more line")}`),
    tail > 0 && body(lines.slice(-tail)),
  ];
  const content = brief && !matches && lines.length > PREVIEW_LINES + 4 ? shortened() : body(lines);
  return fill(node, [], [part.title && el("div.part-title", marked(part.title)), content, cutNotice(part)]);
}

function partBody(part, text) {
  if (!text) return null;
  if (part.kind === "diff") return drawDiff(text);
  if (part.kind === "difference") return drawDifference(text);
  return el("pre", PROSE.has(part.kind) ? withCode(text) : marked(text));
}

function cutNotice({ cut }) {
  const text = `${plural(cut, "more character")} left out of this page; \`orca show --seq\` prints an event in full.`;
  return cut > 0 && el("div.cut", withCode(text));
}

/** Prose with its fenced blocks, `spans` and **bold words** set apart. No other Markdown is acted on. */
function withCode(text) {
  const pieces = text.split(/(^```.*\n(?:(?!```).*\n)*```$|`[^`\n]+`|(?<!\S)\*\*\w[^*`\n]*\*\*)/m);
  return pieces.map((piece, index) => {
    if (index % 2 === 0) return marked(piece);
    if (piece.startsWith("**")) return el("strong", marked(piece.slice(2, -2)));
    return piece.startsWith("```") ? el("code.block", marked(piece)) : el("code.span", marked(piece.slice(1, -1)));
  });
}

const badge = (event) => el(`span.badge.kind-${event.family}`, event.kind);

/** One line that names an event and opens it in the timeline. */
function eventLink(event, detail = event.detail) {
  return el(
    `button.link.${event.tone}`,
    { onclick: () => go("timeline", event.seq) },
    el("span.seq", event.seq),
    badge(event),
    el("span.label", marked(event.label)),
    el("span.detail", marked(detail)),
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

function finding(tone, message, onclick) {
  return el(`${onclick ? "button" : "span"}.finding.${tone}`, { title: message, ...(onclick && { onclick }) }, withCode(message));
}

const promptTokens = (usage) => usage.input + usage.cacheRead + usage.cacheWrite;
const allTokens = (usage) => promptTokens(usage) + usage.output;

function turnSummary(turn) {
  const usage = usageByTurn.get(turn);
  if (!usage) return "";
  const cost = !usage.live ? " · replayed" : usage.cost === null ? "" : ` · ${dollars(usage.cost)}`;
  return `${compact(promptTokens(usage))} in · ${compact(usage.output)} out${cost}`;
}

const turnName = (turn) => (turn ? `Turn ${turn}` : "Start");
const nothingFound = () => empty("Nothing matches", "Press Esc to clear the search.");
