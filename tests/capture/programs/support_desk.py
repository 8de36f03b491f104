"""OpenAI Agents SDK: triage hands over to billing, which uses a third agent as a tool."""

import asyncio

import agents
from agents import Agent, GuardrailFunctionOutput, Runner, input_guardrail, output_guardrail
from agents.tracing.processors import BatchTraceProcessor


class OwnExporter(list):
    export = list.extend


@input_guardrail(run_in_parallel=False)
def on_topic(context, agent, text):
    if "crash" in text:
        raise ValueError("private words")
    return GuardrailFunctionOutput(None, tripwire_triggered=False)


@output_guardrail
def no_promises(context, agent, output):
    return GuardrailFunctionOutput(None, tripwire_triggered="promise" in output)


ledger = Agent("Ledger", instructions="You keep the ledger.")
billing = Agent(
    "Billing",
    instructions="You do billing.",
    tools=[ledger.as_tool("ask_ledger", "Look a payment up.")],
    output_guardrails=[no_promises],
)
triage = Agent("Triage", instructions="You triage.", handoffs=[billing], input_guardrails=[on_topic])


async def main():
    exported = OwnExporter()
    agents.add_trace_processor(BatchTraceProcessor(exported))
    try:
        await Runner.run(triage, "Refund me.")
    except agents.OutputGuardrailTripwireTriggered:
        print("tripped")
    agents.flush_traces()
    print("exported" if exported else "lost")

    agents.set_tracing_disabled(True)
    try:
        async for _ in Runner.run_streamed(triage, "Refund me, streamed.").stream_events():
            pass
    except agents.OutputGuardrailTripwireTriggered:
        print("tripped")

    try:
        await Runner.run(triage, "Now crash.")
    except ValueError:
        print("crashed")


asyncio.run(main())
