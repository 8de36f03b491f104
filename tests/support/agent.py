"""A small real agent on the standard library: `python3 agent.py TASK`. Its one tool is a shell.

It speaks the API that AGENT_API names (anthropic by default, or openai), and streams if AGENT_STREAM is set.
"""

import json
import os
import subprocess
import sys
import urllib.request

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
STREAM = bool(os.environ.get("AGENT_STREAM"))


def post(url, body, headers):
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"content-type": "application/json", **headers}
    )
    with urllib.request.urlopen(request) as reply:
        return reply.read().decode()


def shell(command):
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"exit {done.returncode}\n{done.stdout}"


def assemble(stream):
    blocks, inputs = [], {}
    for event in (json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")):
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta" and "text" in event["delta"]:
            blocks[event["index"]]["text"] += event["delta"]["text"]
        elif event["type"] == "content_block_delta":
            inputs[event["index"]] = inputs.get(event["index"], "") + event["delta"]["partial_json"]
    for index, text in inputs.items():
        blocks[index]["input"] = json.loads(text)
    return blocks


def anthropic(messages):
    tools = [{"name": "shell", "description": "Run a command.", "input_schema": SCHEMA}]
    body = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 1000,
        "messages": messages,
        "tools": tools,
        "stream": STREAM,
    }
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    text = post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, headers)
    blocks = assemble(text) if STREAM else json.loads(text)["content"]
    print("".join(block.get("text", "") for block in blocks))
    results = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": shell(block["input"]["command"])}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return results


def openai(messages):
    tools = [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}]
    body = {"model": "gpt-4o", "messages": messages, "tools": tools}
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    message = json.loads(post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))["choices"][
        0
    ]["message"]
    print(message.get("content") or "")
    results = [
        {
            "role": "tool",
            "tool_call_id": call["id"],
            "content": shell(json.loads(call["function"]["arguments"])["command"]),
        }
        for call in message.get("tool_calls") or ()
    ]
    messages += [message, *results]
    return results


if __name__ == "__main__":
    conversation = [{"role": "user", "content": " ".join(sys.argv[1:])}]
    step = openai if os.environ.get("AGENT_API") == "openai" else anthropic
    while step(conversation):
        pass
