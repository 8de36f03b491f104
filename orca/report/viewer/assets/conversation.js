// The run as a dialogue, and the places where it left its recording.

const SPOKEN = new Set(["model.request", "model.response"]);
const ACTED = new Set(["tool.call", "tool.result", "fs.change", "divergence", "error", "fork"]);

function conversationView() {
  const events = state.shown.filter((event) => ACTED.has(event.type) || (SPOKEN.has(event.type) && event.parts.length));
  if (!events.length) {
    return { node: state.pattern ? nothingFound() : empty("No conversation", "The run made no model call.") };
  }
  const draw = (event, turnBefore) =>
    el("div.stack", event.turn !== turnBefore && turnRow(event.turn), drawMessage(event));
  const pairs = events.map((event, index) => [event, events[index - 1]?.turn]);
  return { node: el("div.page.narrow", gradually(pairs, (pair) => draw(...pair))) };
}

function drawMessage(event) {
  const parts = event.parts.map((part) => drawPart(part, true));
  if (!SPOKEN.has(event.type)) return el("section.card.action", eventLink(event), parts);
  const speaker = event.type === "model.response" ? "Model" : event.side ? "Side call" : "Agent";
  const who = el(`button.speaker.${speaker === "Model" ? "model" : ""}`, { onclick: () => go("timeline", event.seq) }, speaker);
  return el("section.message", who, el("div.stack.tight", parts));
}

const isDivergence = (event) => event.diverged;

function divergencesView() {
  const events = state.shown.filter(isDivergence);
  if (!events.length) {
    const hint = data.run.parent
      ? "Every request that was answered from the recording matched it exactly."
      : "A divergence is a request that differs from its recording, so only replays and forks have any.";
    return { node: state.pattern ? nothingFound() : empty("No divergences", hint) };
  }
  const draw = (event) => el("section.card.action", eventLink(event), event.parts.map((part) => drawPart(part)));
  return { node: el("div.page.narrow", gradually(events, draw)) };
}
