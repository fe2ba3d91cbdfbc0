"""Sources become one `Fleet`: find the files, read them in Dask partitions, and merge each node's readings."""
