"""Text in, text without secrets out, and back again. No I/O.

`bodies` takes a body apart into the texts that a reader would see, `detect` finds the secrets in
one such text, and each change is carried back to the bytes that it came from. Nothing is
serialised again, so all that is not a secret stays as it was. See docs/sharing.md.
"""
