"""Exact statistics per metric, computed by Dask over blocks of metrics that each hold every node."""
