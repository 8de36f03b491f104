"""What a test's program imports inside the sandbox to call the model by hand. Standard library only."""

import http.client
import json
import os
import urllib.parse


def send(path, body=None, headers=None):
    """Send a request to the proxy, and return the connection, with its reply still to be read."""
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    auth = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    if "/messages" in path:
        auth |= {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    connection.request("GET" if body is None else "POST", path, data, auth | (headers or {}))
    return connection


def fetch(path, body=None, headers=None):
    """The reply's body."""
    return send(path, body, headers).getresponse().read()


def question(text, **fields):
    """A request of the Messages API."""
    messages = [{"role": "user", "content": text}]
    return {"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": messages, **fields}


def ask(text, **fields):
    """The model's words."""
    return words(fetch("/v1/messages", question(text, **fields)))


def words(reply):
    """The text of a reply of the Messages API, streamed or not."""
    if reply.startswith(b"{"):
        return json.loads(reply)["content"][0]["text"]
    events = (json.loads(line[5:]) for line in reply.splitlines() if line.startswith(b"data:"))
    return "".join(event.get("delta", {}).get("text", "") for event in events)
