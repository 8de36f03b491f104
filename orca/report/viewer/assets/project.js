// All of the project's runs: the list, search and why. Only a served page has this view, and asks its server.

const MAX_HITS = 200;
const served = (question, text = "") => `/${location.search.split("&")[0]}&${question}=${encodeURIComponent(text)}`;
const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
let projectQuery = "";

function projectView() {
  const label = "Words to find in all runs, or FILE:LINE to see which run wrote that line";
  const box = el("input.ask", { type: "search", placeholder: label, "aria-label": label, value: projectQuery });
  const results = el("div.stack");
  const update = async () => {
    const query = (projectQuery = box.value.trim());
    results.replaceChildren(el("p.muted", "Reading the runs…"));
    const drawn = await answerTo(query).catch((error) => finding("bad", error.message));
    if (query === projectQuery) results.replaceChildren(drawn);
  };
  box.onkeydown = (press) => press.key === "Enter" && update();
  box.oninput = () => box.value === "" && update();
  update();
  return { node: el("div.page.stack", box, results) };
}

async function answerTo(query) {
  const question = query === "" ? "list" : /^\S+:\d+$/.test(query) ? "why" : "search";
  const answer = await (await fetch(served(question, query))).json();
  if (!answer.error) return { list: drawRuns, why: drawAuthor, search: drawHits }[question](answer);
  const problem = finding("bad", [answer.error.message, answer.error.hint].filter(Boolean).join("; "));
  if (question !== "why") return problem;
  const hits = await (await fetch(served("search", query))).json(); // it may have been localhost:8000
  return el("div.stack", problem, hits.length > 0 && drawHits(hits));
}

const runLink = (id, seq, ...text) => el("a", { href: `${served("run", id)}#timeline/${seq ?? ""}` }, text);

function drawRuns(runs) {
  const source = (run) => run.parentRun ?? run.logRun;
  const children = groupBy(runs.toReversed(), source);
  const left = new Set(runs.map((run) => run.runId));
  const family = (run, depth) =>
    left.delete(run.runId)
      ? [drawRun(run, depth), (children.get(run.runId) ?? []).map((child) => family(child, depth + 1))]
      : [];
  const rows = [...runs.filter((run) => !left.has(source(run))), ...runs].map((run) => family(run, 0));
  return el("div.card.runs", table(["Run", "Prompt", "When", "Agent", "Files", "Outcome", "Cost"], rows));
}

function drawRun(run, depth) {
  const kind = run.kind === "fork" ? `fork at ${run.forkPoint}, ${run.model}` : run.kind !== "recording" && run.kind;
  return el(
    `tr.${run.runId === data.run.id ? "total" : ""}`,
    el("td", { style: { paddingLeft: `${16 * (1 + Math.min(depth, 4))}px` } }, depth > 0 && "└ ", runLink(run.runId, null, run.runId)),
    el("td.detail", { title: run.prompt }, kind && el("span.muted", `${kind} · `), run.prompt),
    [when(run.createdAt), run.agent, count(run.filesChanged), run.outcome, dollars(run.cost)].map((cell) => el("td", cell)),
  );
}

function drawHits(hits) {
  if (!hits.length) return empty("Nothing found", "No prompt, reply, command or path holds all of these words.");
  const cards = [...groupBy(hits, (hit) => hit.runId)].map(([id, own]) =>
    el(
      "section.card.hits",
      el("div.card-head", el("strong.detail", own[0].prompt), el("span.muted", `${id} · ${own[0].agent} · ${when(own[0].createdAt)}`)),
      own.map((hit) => runLink(id, hit.seq, el("span.muted", `${hit.kind}, turn ${hit.turn}`), el("span.detail", hit.text))),
    ),
  );
  return el("div.stack", cards, hits.length >= MAX_HITS && el("p.muted", `These are the first ${MAX_HITS} matches.`));
}

function drawAuthor(why) {
  const line = el("div.card-head", el("strong", `${why.path}:${why.line}`), el("code.detail", why.text));
  if (!why.runId) return el("section.card", line, el("p.why", `No run wrote this line: ${why.reason}.`));
  const facts = {
    Run: runLink(why.runId, why.seq, `${why.runId}, turn ${why.turn}`),
    When: `${when(why.writtenAt)}, by ${why.agent}`,
    Prompt: why.prompt,
    Said: why.said,
    Step: [why.tool, why.summary].filter(Boolean).join(" "),
    "File then": why.writtenTo !== why.path && why.writtenTo,
    Commit: why.commit?.slice(0, 12) ?? "none yet",
    Evidence: why.evidence === "command" && "No call spells this line out. It appeared while this step ran.",
    Fork: why.kind === "fork" && "A fork works on a copy. It wrote this line only if you took over its changes.",
  };
  const rows = Object.entries(facts).map(([name, fact]) => fact && [el("dt.muted", name), el("dd", fact)]);
  return el("section.card", line, el("dl.why", rows));
}
