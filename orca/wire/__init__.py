"""The model APIs: parse, assemble a stream, render, translate. No I/O.

Each API has a package of the same four modules:

    request   its request body → Request        reply   its reply → deltas
    render    Request → its request body        emit    deltas → its reply

Recording and replay need only the first row. `translate` joins one API's rows to another's.
"""
