"""The model APIs: parse, assemble a stream, render, translate. No I/O.

Each API has a package of two modules. `parse` reads its requests and replies, which is all that recording
and replay need. `render` writes them. `translate` joins one API's `parse` to another's `render`.
"""
