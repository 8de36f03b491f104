// The places where a replay or a fork left its recording.

const isDivergence = (event) => event.diverged;

function divergencesView() {
  const events = state.shown.filter(isDivergence);
  if (!events.length) {
    const hint = data.run.parent
      ? "Every request that was answered from the recording matched it exactly."
      : "A divergence is a request that differs from its recording, so only replays and forks have any.";
    return { node: state.pattern ? nothingFound() : empty("No divergences", hint) };
  }
  // A difference stays in the conversation, so every later request has it too.
  const seen = new Set();
  const isNew = ({ title, text }) => seen.size < seen.add(`${title}\n${text}`).size;
  const news = events
    .map((event) => [event, event.parts.filter((part) => isNew(part) || event.tone === "bad")])
    .filter(([event, parts]) => parts.length || event.tone === "bad");
  const draw = ([event, parts]) =>
    el(
      "section.card",
      eventLink(event, event.type === "error" ? event.detail : `Turn ${event.turn}. ${event.against ?? ""}`),
      parts.map((part) => drawPart(part)),
    );
  const repeats = events.length - news.length;
  const intro = [
    "Requests that differed from the recording. A minor or a major one still got the recorded reply.",
    repeats > 0 && ` Left out: ${plural(repeats, "request")} with no difference that an earlier one did not have.`,
  ];
  return { node: el("div.page.narrow.stack", el("p.muted", intro), gradually(news, draw)) };
}
