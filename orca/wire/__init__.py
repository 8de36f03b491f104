"""The model APIs: parse, assemble a stream, render, translate. No I/O."""
