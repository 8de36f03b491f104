"""The viewer: one HTML page that holds a run. page.py builds it, and server.py serves it."""
