"""A real model, served by llama.cpp on loopback in three APIs. The first run downloads about 600 MB."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from orca.trace.events import ModelRequest, ModelResponse, RouteDecision
from tests.support import agents
from tests.support.conda import from_conda

pytestmark = [pytest.mark.slow, pytest.mark.docker]

VERSION = "9222"
QUIZ = """
import json, os, urllib.request
messages = []
for question in ("What is the capital of France?", "And what is the capital of Italy?"):
    messages.append({"role": "user", "content": question})
    body = {"model": "smol", "messages": messages, "max_tokens": 24, "temperature": 0, "stream": True}
    data = json.dumps(body | {"stream_options": {"include_usage": True}}).encode()
    url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"content-type": "application/json"}
    lines = urllib.request.urlopen(urllib.request.Request(url, data, headers))
    choices = [c for line in lines if line.startswith(b"data: {") for c in json.loads(line[6:])["choices"]]
    answer = "".join(choice["delta"].get("content") or "" for choice in choices)
    messages.append({"role": "assistant", "content": answer})
open("answers", "w").write(json.dumps(messages))
print(messages[1]["content"], messages[3]["content"])
"""


@contextmanager
def llama_server():
    """Yields its URL."""
    prefix, model = from_conda("llama.cpp", VERSION, "cpu*"), agents.cache_folder() / "smollm2-135m.gguf"
    if not model.exists():
        converter, partial = Path(__file__).parent / "programs/to_gguf.py", model.with_suffix(".partial")
        subprocess.run([agents.install("gguf") / "bin/python", converter, partial], check=True)
        partial.rename(model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    flags = f"--host 127.0.0.1 --port {port} --ctx-size 512 --threads 1 --parallel 1 --offline".split()
    with subprocess.Popen([prefix / "bin/llama-server", "--model", model, *flags]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health"):
                    break
                time.sleep(0.5)
            yield url
        finally:
            server.kill()


def test_a_real_model_is_recorded_replayed_and_forked_across_apis(project):
    with llama_server() as url:
        for api in ("openai", "anthropic"):
            project.orca("setup", f"as-{api}", "--api", api, "--url", url, "--no-probe")
        out = project.orca("record", "--upstream-openai", "as-openai", "--", "python3", "-c", QUIZ).out
        assert "Paris" in out and "Rome" in out
        runs = [trace := project.trace()]
        middle = trace.of(ModelRequest)[1].seq - 1
        for api, prefix in (("anthropic", "as-anthropic"), ("openai-responses", "openai-responses")):
            done = project.orca(
                "replay", trace.run_id, "--from", middle, "--model", f"{prefix}/smol", "--json"
            )
            runs.append(fork := project.trace(done.json["forkRunId"]))
            assert "Rome" in done.err and [decision.target for decision in fork.of(RouteDecision)] == [api]
    prompts = set()
    for run in runs:
        last = run.of(ModelResponse)[-1]
        assert last.source == "live" and last.output_tokens
        prompts.add(last.input_tokens + (last.cache_read_tokens or 0))
        assert project.replayed(run.run_id)["reused"] == 2
    assert len(prompts) == 1, "each API must show the model the same conversation"
