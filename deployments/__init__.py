"""prefect.yaml, and what starts a worker on a node."""
