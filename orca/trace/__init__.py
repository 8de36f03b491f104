"""The trace format (docs/format.md): a folder that is appended to as a run goes, and read as untrusted."""
