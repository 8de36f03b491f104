"""Fuzz targets for the parsers that orca has written itself. Run them with `make fuzz`."""
