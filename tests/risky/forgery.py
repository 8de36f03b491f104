"""Ways to falsify a stored run. Each takes the run's events, with their payloads inline, and gives others."""

import hashlib
import json
import zipfile


def hide(*kinds):
    """Drop the events whose type, or `note:RULE`, starts with one of these."""
    return lambda events: [event for event in events if not _kind(event).startswith(kinds)]


def reword(old, new, only=("",)):
    """Replace a piece of JSON text, at any depth of quoting, in the events of these types."""

    def change(event):
        text = json.dumps(event)
        for before, after in ((old, new), (json.dumps(old)[1:-1], json.dumps(new)[1:-1])):
            text = text.replace(before, after)
        return json.loads(text)

    return lambda events: [change(event) if event["type"].startswith(only) else event for event in events]


def together(first, second):
    return lambda events: second(first(events))


def forge(bundle, change):
    """Rewrite a bundle's run, then number and seal it again, so that no check of its form can tell."""
    with zipfile.ZipFile(bundle) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(files.pop("bundle.json"))
    run = next(iter(index["files"])).partition("/")[0]
    honest = [_inline(json.loads(line), files, run) for line in files[f"{run}/events.jsonl"].splitlines()]
    events = change(honest)
    assert events != honest, "the forgery changed nothing"
    numbers = {event["seq"]: number for number, event in enumerate(events)}
    for event in events:
        event["seq"] = numbers[event["seq"]]
        if "causes" in event:
            event["causes"] = [numbers[cause] for cause in event["causes"] if cause in numbers]
    log = "".join(json.dumps(event) + "\n" for event in events).encode()
    manifest = json.loads(files[f"{run}/manifest.json"])
    manifest["counts"]["events"] = len(events)
    manifest["integrity"]["events_sha256"] = hashlib.sha256(log).hexdigest()
    files |= {f"{run}/events.jsonl": log, f"{run}/manifest.json": json.dumps(manifest).encode()}
    index["files"] = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in {"bundle.json": json.dumps(index), **files}.items():
            archive.writestr(name, content)


def _kind(event):
    return f"note:{event['attrs']['rule']}" if event["type"] == "note" else event["type"]


def _inline(event, files, run):
    if isinstance(payload := event.get("payload"), dict) and "$blob" in payload:
        digest = payload["$blob"].removeprefix("sha256:")
        text = files[f"{run}/blobs/{digest[:2]}/{digest}"].decode()
        event["payload"] = json.loads(text) if "json" in payload.get("media_type", "json") else text
    return event
