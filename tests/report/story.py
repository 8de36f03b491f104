"""A run without a container: real commands on real files, written by the real writer and snapshotter."""

import json
import subprocess

from orca.workspace.snapshots import Snapshotter
from tests.trace import runs


class Story:
    """Each method adds what the recorder would. The run goes into the store of `project`."""

    def __init__(self, project, files=(), *, fs=True, prompt="Tidy up", beside=None, **manifest):
        folder = beside or project
        self.work = folder / f"work-{len(list(folder.glob('work-*')))}"
        self.work.mkdir()
        for name, text in dict(files).items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_text(text)
        self.writer = runs.start(project, cwd=str(self.work), **manifest)
        self.id, self.number, self._prompt, self._results = self.writer.run_id, 0, prompt, []
        self._snapshotter = Snapshotter(self.work, self.writer.dir / "fs", cache=False) if fs else None
        self.snapshot(initial=True)

    def add(self, type, causes=(), payload=None, body=None, **attrs):
        fields = {"turn": self.number, "causes": causes, "attrs": attrs, "payload": payload, "body": body}
        return self.writer.append(type, "orca", **fields)

    def snapshot(self, **marks):
        if self._snapshotter:
            taken = self._snapshotter.take()
            self.add("fs.snapshot", tree=taken.tree, changes=len(taken.changes), **marks)
            for change in taken.changes:
                counts = {"insertions": change.insertions, "deletions": change.deletions}
                moved = {"old_path": change.old_path} if change.old_path else {}
                self.add("fs.change", path=change.path, status=change.status, **counts, **moved)

    def turn(self, *wanted, say="", shims=True, model="claude-sonnet-4-5", agent_id="", **response):
        """The model speaks and calls tools. Each of `wanted` is a command, or a tool's name and input."""
        self.number += 1
        results = [self.add("tool.result", [call], text, **attrs) for call, text, attrs in self._results]
        body = json.dumps({"model": model, "messages": [{"role": "user", "content": self._prompt}]})
        about = {"model": model, "dialect": "anthropic", "path": "/v1/messages", "agent_id": agent_id}
        request = self.add("model.request", results, body=body, **about)
        facts = {"model": model, "status": 200, "input_tokens": 1000, "output_tokens": 100} | response
        reply = self.add("model.response", [request], body=runs.stream(say), **facts)
        tools = [("Bash", {"command": each}) if isinstance(each, str) else each for each in wanted]
        calls = [self.add("tool.call", [reply], name=name, input=given) for name, given in tools]
        self._results = [self._run(call, *tool, shims) for call, tool in zip(calls, tools, strict=True)]
        self.snapshot()
        return calls

    def end(self, code=0):
        """Seal the run after the model's last words, and return its id."""
        self.turn(say="Done.")
        self.add("run.end", exit_code=code)
        self.writer.seal(code)
        return self.id

    def _run(self, call, name, given, shims):
        output, code = "", 0
        if name == "Write":
            (self.work / given["file_path"]).write_text(given["content"])
        elif name == "Bash":
            argv = ["sh", "-c", given["command"]]
            done = subprocess.run(argv, cwd=self.work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            output, code = done.stdout.decode(errors="replace"), done.returncode
            if shims:
                began = self.add("shell.exec", argv=argv, command=argv[2], cwd=str(self.work))
                self.add("shell.result", [began], {"stdout": output, "stderr": ""}, exit_code=code)
        return call, output, {"name": name, "is_error": code != 0}
