// The run as a dialogue. Each tool's result stands under its call.

const SPOKEN = new Set(["model.request", "model.response"]);
const ACTED = /^(tool\.|agent\.|fs\.change|error|fork)/;

function conversationView() {
  const events = state.shown.filter((event) => ACTED.test(event.type) || (SPOKEN.has(event.type) && event.parts.length));
  if (!events.length) {
    return { node: state.pattern ? nothingFound() : empty("No conversation", "The run made no model call.") };
  }
  const calls = new Set(events.filter((event) => event.type === "tool.call").map((event) => event.seq));
  const callOf = (event) => event.type === "tool.result" && edgesInto.get(event.seq)?.find((edge) => calls.has(edge.from))?.from;
  const results = groupBy(events, callOf);
  const own = events.filter((event) => !calls.has(callOf(event)));
  const draw = ([index, event]) =>
    el(
      "div.stack",
      event.turn !== own[index - 1]?.turn && turnRow(event.turn),
      SPOKEN.has(event.type) ? drawMessage(event) : drawAction(event, results.get(event.seq) ?? []),
    );
  return { node: el("div.page.narrow", gradually([...own.entries()], draw)) };
}

function drawMessage(event) {
  const fromUser = event.parts.some((part) => part.kind === "user");
  const speaker = event.type === "model.response" ? "Model" : event.side ? "Side call" : fromUser ? "Prompt" : "Agent";
  const who = el(`button.speaker.${speaker === "Model" ? "model" : ""}`, { onclick: () => go("timeline", event.seq) }, speaker);
  return el("section.message", who, el("div.stack.tight", event.parts.map((part) => drawPart(part, true))));
}

function drawAction(event, results) {
  const parts = event.parts.map((part) => drawPart(part, true));
  const matches = event.parts.some((part) => state.pattern?.test(part.text));
  const foldable = event.type === "tool.call" && parts.length > 0 && !matches;
  const answer = (result) => {
    const failed = result.tone === "bad";
    return result.parts.map((part) => drawPart(failed ? { ...part, kind: "stderr", title: "Failed" } : part, true));
  };
  return el(
    "section.card.action",
    eventLink(event),
    foldable ? el("div.part", folded("Arguments", () => el("div.arguments", parts))) : parts,
    results.map(answer),
  );
}
