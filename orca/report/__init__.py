"""Reading a trace for people. Text in these results is the trace's own: escape it where it is shown."""
