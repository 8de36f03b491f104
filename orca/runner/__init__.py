"""Run comparisons on other machines. Dask queues the forks and reruns those of a lost worker."""
