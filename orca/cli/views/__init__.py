"""The reports as lines for a terminal. All trace text passes through `Page`, which makes it safe."""
