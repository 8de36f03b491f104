import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

os.environ["ANONYMIZED_TELEMETRY"] = "false"
for event in ("BrowserStart", "BrowserLaunch", "BrowserStateRequest", "NavigateToUrl", "Screenshot"):
    os.environ[f"TIMEOUT_{event}Event"] = "120"

from browser_use import Agent, Browser, ChatOpenAI  # noqa: E402

site = ThreadingHTTPServer(("127.0.0.1", 8123), functools.partial(SimpleHTTPRequestHandler, directory="site"))
threading.Thread(target=site.serve_forever, daemon=True).start()
browser = Browser(
    executable_path=shutil.which("chromium"),
    headless=True,
    viewport={"width": 640, "height": 480},
    chromium_sandbox=False,
    enable_default_extensions=False,
)
agent = Agent(
    task="When does the ferry leave?", llm=ChatOpenAI(model="gpt-4o"), browser=browser, use_judge=False
)
Path("answer.txt").write_text(agent.run_sync(max_steps=5).final_result())
