"""The trace format of docs/format.md: writing a run as it happens, and reading it as untrusted input."""
