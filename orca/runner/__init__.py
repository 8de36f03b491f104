"""Comparisons on other machines. Dask queues the forks and survives lost workers; the rest is orca's."""
