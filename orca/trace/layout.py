"""The names, versions and limits of the format."""

import re

SCHEMA_VERSION = "0.3.0"  # of the v0 format that ours is a profile of
FORMAT = 2  # of what we add to it; stored in run.start

MANIFEST = "manifest.json"
EVENTS = "events.jsonl"
REDACTIONS = "redactions.json"
BLOBS = "blobs"
BODIES = "bodies.zst"
SNAPSHOTS = "fs"

RUN_ID = re.compile(r"run_[0-9a-f]{6,32}")

MIB = 1 << 20
MAX_MANIFEST = 4 * MIB
MAX_LINE = 64 * MIB
MAX_LOG = 512 * MIB
MAX_EVENTS = 500_000
MAX_VALUES = 8_000_000
MAX_PAYLOAD = 256 * MIB
MAX_DEPTH = 128
MAX_PROBLEMS = 10_000
MAX_INTEGER = 1 << 53  # beyond this, some JSON readers lose digits
