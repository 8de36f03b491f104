"""A small run in the v0.1 format, as another recorder writes it: no request bodies and no stored files."""

import hashlib
import json

RUN_ID = "run_0123456789ab"
FIRST_TREE, STUCK_TREE = "a" * 40, "b" * 40
PATCH = "--- a/cart.py\n+++ b/cart.py\n@@ -1 +1 @@\n-RATE = 19\n+RATE = 21\n"
SEARCHED = "VAT_RATE"


def write_foreign_run(runs_dir):
    """Write the run by hand, with none of orca's code, and return its folder."""
    folder = runs_dir / RUN_ID
    folder.mkdir(parents=True)
    events = []

    def add(turn, type, actor, attrs, cause=None, text=None):
        seq = len(events)
        event = {"seq": seq, "ts": f"2026-03-01T09:00:{seq:02}.000Z", "mono_us": seq * 10**6, "turn": turn}
        event |= {"type": type, "actor": actor, "attrs": attrs}
        if cause is not None:
            event["causes"] = [cause]
        if text is not None:
            digest = hashlib.sha256(text.encode()).hexdigest()
            (folder / "blobs" / digest[:2]).mkdir(parents=True, exist_ok=True)
            (folder / "blobs" / digest[:2] / digest).write_text(text)
            event["payload"] = {"$blob": f"sha256:{digest}", "bytes": len(text), "media_type": "text/plain"}
        events.append(event)
        return seq

    add(0, "run.start", "orca", {"adapter": "claude-code", "cwd": "/srv/shop"})
    add(0, "fs.snapshot", "orca", {"tree": FIRST_TREE})
    for turn in (1, 2, 3):  # one edit, and then the same failing test three times
        request = add(turn, "model.request", "agent", {"model": "some-model", "messages": turn})
        usage = {"stop_reason": "tool_use", "input_tokens": 100 * turn, "output_tokens": 10}
        reply = add(turn, "model.response", "model", usage, request)
        tool = {"name": "edit_file", "path": "cart.py"} if turn == 1 else {"name": "grep", "text": SEARCHED}
        call = add(turn, "tool.call", "model", tool, reply)
        snapshot = add(turn, "fs.snapshot", "orca", {"tree": STUCK_TREE})
        if turn == 1:
            change = {"path": "cart.py", "status": "modified", "insertions": 1, "deletions": 1}
            add(turn, "fs.change", "orca", change, snapshot, PATCH)
        command = add(turn, "shell.exec", "harness", {"argv": ["pytest", "-q"], "cwd": "/srv/shop"}, call)
        add(turn, "shell.result", "harness", {"exit_code": 1}, command, "1 failed")
    add(3, "run.end", "orca", {"exit_code": 1})

    log = "".join(json.dumps(event) + "\n" for event in events)
    manifest = {
        "schema_version": "0.1.0",
        "run_id": RUN_ID,
        "created_at": events[0]["ts"],
        "ended_at": events[-1]["ts"],
        "orca_version": "0.1.0",
        "adapter": {"id": "claude-code"},
        "argv": ["claude"],
        "cwd": "/srv/shop",
        "exit_code": 1,
        "integrity": {"events_sha256": hashlib.sha256(log.encode()).hexdigest(), "blob_count": 2},
    }
    (folder / "events.jsonl").write_text(log)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
