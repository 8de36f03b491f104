"""The sources of events other than the proxy. capture.py defines `Capture`, and registry.py lists them."""
