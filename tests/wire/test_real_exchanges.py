"""Published traffic of real providers, judged by their SDKs and by genai-prices. Skipped without the data."""

import gzip
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import genai_prices
import openai
import pytest

from orca.providers.prices import cost_of
from orca.redact.redactor import Redactor
from orca.report.usage import usage
from orca.wire.dialect import dialect_for
from orca.wire.model import Text, Thinking, ToolCall
from tests.wire import vendors

AGENT = """
import gzip, json, os, urllib.error, urllib.request
for line in gzip.open("exchanges.gz"):
    row = json.loads(line)
    url = os.environ["ANTHROPIC_BASE_URL"] + row["path"]
    request = urllib.request.Request(url, row["request"].encode(), {"content-type": "application/json"})
    try:
        reply = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        reply = error
    assert (reply.status, reply.read().decode()) == (row["status"], row["response"]), row["source"]
"""


@pytest.fixture(scope="module")
def rows(shared):
    with gzip.open(shared / "exchanges/exchanges.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def reply_of(row):
    return dialect_for("POST", row["path"]).parse_reply(row["status"], row["response"])


@pytest.mark.filterwarnings("ignore")
def test_each_reply_is_read_as_its_vendors_sdk_reads_it(rows):
    wrong = []
    for number, row in enumerate(rows):
        reply = reply_of(row)
        try:
            expected = vendors.read(row)
        except openai.APIError as error:
            if reply.stop_reason != "error" or reply.error[:30] not in str(error):
                wrong.append((number, reply.error, str(error)))
            continue
        prose = ("".join(b.text for b in reply.blocks if isinstance(b, kind)) for kind in (Text, Thinking))
        calls = [(block.name, block.input) for block in reply.blocks if isinstance(block, ToolCall)]
        counts = reply.usage and (reply.usage.prompt, reply.usage.output, reply.usage.cache_read)
        found = (*prose, calls, reply.stop_reason, counts)
        wrong += [
            (number, ours, theirs) for ours, theirs in zip(found, expected, strict=True) if ours != theirs
        ]
    assert not wrong


def test_each_cost_is_the_stated_one_or_the_librarys_own_reading(rows):
    compared, wrong = 0, []
    for number, row in enumerate(rows):
        if row["status"] != 200 or "event-stream" in row["content_type"]:
            continue
        body, reply, url = json.loads(row["response"]), reply_of(row), f"https://{row['host']}{row['path']}"
        counts = body.get("usage") or {}
        if "cost" in counts and not counts.get("is_byok"):
            expected = counts["cost"]
        elif counts.keys() & {"cost", "num_cached_tokens"} or any(
            step["type"] != "message" for step in counts.get("iterations") or ()
        ):
            continue  # the library does not count these
        else:
            flavor = row["api"] if row["api"] in ("chat", "responses") else "default"
            if (expected := by_the_library(body, url, flavor)) is None:
                continue
        compared, used = compared + 1, reply.usage
        if row["api"] != "anthropic":  # the library finds searches only in Anthropic's replies
            used = replace(used, units={name: n for name, n in used.units.items() if "searches" not in name})
        if (cost := cost_of(reply.model, used, {}, url)) != pytest.approx(expected):
            wrong.append((number, cost, expected, reply.usage))
    assert not wrong
    assert compared > 100


def by_the_library(body, url, flavor):
    for tried in (flavor, "default"):
        try:
            return float(
                genai_prices.extract_usage(body, provider_api_url=url, api_flavor=tried)
                .calc_price()
                .total_price
            )
        except (LookupError, ValueError):
            continue
    return None


def test_nothing_is_taken_for_a_secret(rows):
    redactor = Redactor()
    for row in rows:
        redactor.body(row["request"])
        redactor.body(row["response"])
    assert not redactor.values


@pytest.mark.docker
def test_all_are_recorded_and_replayed_byte_for_byte(rows, shared, project):
    due = iter(rows)

    class Origin(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            row = next(due)
            self.send_response_only(row["status"])
            self.send_header("content-type", row["content_type"])
            self.end_headers()
            self.wfile.write(row["response"].encode())

    project.write({"main.py": AGENT})
    (project.dir / "exchanges.gz").write_bytes((shared / "exchanges/exchanges.jsonl.gz").read_bytes())
    with HTTPServer(("127.0.0.1", 0), Origin) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.use(SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}"))
        try:
            run = project.orca("record", "--json", "--", "python3", "main.py").json["runId"]
        finally:
            server.shutdown()
    assert project.replayed(run)["reused"] == len(rows)
    counted = filter(None, (reply_of(row).usage for row in rows))
    assert usage(project.trace(run), {})["input"] == sum(used.input for used in counted)
