"""The JavaScript preload alone, in real Node and Bun, with a local server in the proxy's place."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orca.base.dirs import bundled
from orca.capture.fetch_hook import with_preload


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        reply = json.dumps([self.command, self.path, self.headers.get("x-mark"), body]).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def run(runtime, server, tmp_path):
    """Run the runtime with the preload, which is in a folder with an awkward name."""
    preload = tmp_path / "it's hére" / "fetch.cjs"
    preload.parent.mkdir()
    preload.write_bytes((bundled("sandbox") / "hooks" / "fetch.cjs").read_bytes())

    def run(*args, hooked=True, **env):
        hosts = "api.one.test,*.two.test,three.test:8443"
        env |= {"HOME": str(tmp_path), "ORCA_PROXY_URL": server, "ORCA_INSTRUMENT_HOSTS": hosts}
        env |= with_preload(env, str(preload)) if hooked else {}
        return subprocess.check_output([runtime, *args], env=env, cwd=tmp_path, text=True)

    return run


def evaluate(run, folder, source, **options):
    (folder / "main.mjs").write_text(f"console.log(JSON.stringify(await (async () => {{ {source} }})()))")
    return json.loads(run("main.mjs", **options))


def test_every_way_to_call_fetch_is_forwarded_whole(run, tmp_path):
    source = """
        const url = "https://api.one.test/v1/a%20b?q=1#part";
        const init = { method: "POST", headers: { "x-mark": "m" }, body: "héllo" };
        const calls = [
            [url, init], [new URL(url), init], [new Request(url, { ...init, keepalive: true })],
            [new Request(url, init), { method: "PUT", body: "other" }], [new Request(url)],
        ];
        const replies = await Promise.all(calls.map((args) => fetch(...args)));
        const signal = AbortSignal.abort();
        const aborted = await fetch(new Request(url, { signal })).catch((error) => error.name);
        return [await Promise.all(replies.map((reply) => reply.json())), replies[0].url, aborted];
    """
    seen, url, aborted = evaluate(run, tmp_path, source)
    path = "/forward/https%3A%2F%2Fapi.one.test/v1/a%20b?q=1"
    assert seen == [*[["POST", path, "m", "héllo"]] * 3, ["PUT", path, "m", "other"], ["GET", path, None, ""]]
    assert (url, aborted) == ("https://api.one.test/v1/a%20b?q=1", "AbortError")


def test_only_listed_hosts_are_forwarded(run, tmp_path):
    listed = ["https://API.one.test./", "http://api.one.test:81/", "https://a.b.two.test/"]
    listed += ["https://three.test:8443/"]
    others = ["https://xapi.one.test/", "https://api.one.test.evil.test/", "https://two.test/", "no url"]
    others += ["https://xtwo.test/", "https://three.test/", "https://u:p@api.one.test/", "ws://api.one.test/"]
    source = f"""
        globalThis.fetch = async (input) => ({{ input }});  // so that nothing is dialled
        await import("./it's hére/fetch.cjs");
        return Promise.all({json.dumps(listed + others)}.map(async (url) => (await fetch(url)).input));
    """
    seen = evaluate(run, tmp_path, source, hooked=False)
    assert all("/forward/" in url for url in seen[: len(listed)])
    assert seen[len(listed) :] == others


def test_another_program_sees_no_difference(run, tmp_path, server):
    source = f"""
        const reply = await fetch("{server}/plain", {{ method: "POST", body: "x" }});
        const refusal = await fetch("no url").catch(String);
        const shape = [fetch.name, fetch.length, Reflect.ownKeys(fetch), typeof fetch.preconnect];
        return [await reply.json(), reply.url, refusal, shape, process.argv, Object.keys(globalThis)];
    """
    assert evaluate(run, tmp_path, source) == evaluate(run, tmp_path, source, hooked=False)


def test_the_users_own_preload_runs_and_gets_the_hooked_fetch(run, tmp_path):
    (tmp_path / "own.cjs").write_text("globalThis.kept = fetch")
    own = {"NODE_OPTIONS": "--require ./own.cjs", "BUN_OPTIONS": "--preload=./own.cjs"}
    seen = evaluate(run, tmp_path, "return (await kept('https://api.one.test/x')).json()", **own)
    assert seen[1] == "/forward/https%3A%2F%2Fapi.one.test/x"


def test_the_runtimes_own_commands_still_work(run, runtime, tmp_path):
    source = "require('node:test').test('t', () => require('node:fs').writeFileSync('ran', 'yes'))"
    (tmp_path / "a.test.js").write_text(source)
    run("test" if runtime.name == "bun" else "--test")
    assert (tmp_path / "ran").read_text() == "yes"
