"""Plumbing that knows nothing of fleets: limits, URLs, atomic files, processes and Dask."""
