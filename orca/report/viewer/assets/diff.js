// Diffs, with the part of a line that changed picked out.

function drawDiff(text) {
  const texts = text.split("\n");
  const partners = pairLines(texts);
  let before = 0;
  let after = 0;
  const lines = texts.map((content, index) => {
    const line = (kind, left, right) =>
      el(
        `div.line.${kind}`,
        el("span.number", left),
        el("span.number", right),
        el("span.sign", content[0]),
        el("span.code", contrasted(content.slice(1), partners.get(index)?.slice(1))),
      );
    if (content[0] === "+") return line("added", "", after++);
    if (content[0] === "-") return line("removed", before++, "");
    if (content[0] === " ") return line("same", before++, after++);
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(content);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    return el("div.line.hunk", el("span.code", marked(content)));
  });
  return el("div.lines", lines);
}

/** One field of a request, as it was recorded and as it came. */
function drawDifference(text) {
  const [recorded, live = ""] = text.split("\n");
  const line = (kind, name, own, other) =>
    el(`div.line.${kind}`, el("span.side", name), el("span.code", own ? contrasted(own, other) : el("i", "nothing")));
  return el("div.lines", line("removed", "recorded", recorded, live), line("added", "live", live, recorded));
}

/** For a removed line, the added line in the same place of the same block, and the other way round. */
function pairLines(lines) {
  const partners = new Map();
  const signs = lines.map((line) => line[0] ?? " ").join("");
  for (const { 1: removed, 2: added, index } of signs.matchAll(/(-+)(\+*)/g)) {
    for (let offset = 0; offset < Math.min(removed.length, added.length); offset++) {
      const [old, fresh] = [index + offset, index + removed.length + offset];
      partners.set(old, lines[fresh]).set(fresh, lines[old]);
    }
  }
  return partners;
}

/** The text, with the words in which it differs from a similar one picked out. */
function contrasted(text, other) {
  if (other === undefined || state.pattern) return marked(text);
  const [own, others] = [text, other].map((each) => each.match(/\w+|[^]/gu) ?? []);
  const shortest = Math.min(own.length, others.length);
  let head = 0;
  let tail = 0;
  while (head < shortest && own[head] === others[head]) head++;
  while (head + tail < shortest && own.at(-1 - tail) === others.at(-1 - tail)) tail++;
  if (2 * (head + tail) < shortest) return text;
  const end = own.length - tail;
  return [own.slice(0, head).join(""), el("em", own.slice(head, end).join("")), own.slice(end).join("")];
}
