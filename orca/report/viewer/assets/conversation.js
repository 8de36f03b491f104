// The run as a dialogue. Each tool's result stands under its call.

const SPOKEN = new Set(["model.request", "model.response"]);
const ACTED = /^(tool\.|agent\.|graph\.node\.start|fs\.change|error|fork)/;

/** A typed prompt is left to the request that repeats it. */
function isInDialogue(event) {
  if (SPOKEN.has(event.type)) return event.parts.length > 0;
  return ACTED.test(event.type) || (event.kind === "USER" && !event.repeated);
}

function conversationView() {
  const events = state.shown.filter(isInDialogue);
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
      el(
        event.subagent ? "div.subagent" : "div",
        SPOKEN.has(event.type) ? drawMessage(event) : drawAction(event, results.get(event.seq) ?? []),
      ),
    );
  return { node: el("div.page.narrow", gradually([...own.entries()], draw)) };
}

function drawMessage(event) {
  const isReply = event.type === "model.response";
  const asker = event.parts.some((part) => part.kind === "user") ? "Prompt" : "Agent";
  const speaker = event.side ? "Side call" : !isReply ? asker : event.subagent ? "Subagent" : "Model";
  const who = el(`button.speaker.${isReply ? "model" : ""}`, { onclick: () => go("timeline", event.seq) }, speaker);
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
    eventLink(event, event.kind === "USER" && parts.length ? "" : event.detail),
    foldable ? el("div.part", folded("Arguments", () => el("div.arguments", parts))) : parts,
    results.map(answer),
  );
}
