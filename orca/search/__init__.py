"""Questions across all of a project's runs, answered from an index."""
