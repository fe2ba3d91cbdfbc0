"""Prefect tasks: retries, logging and artifacts around the stages of the pipeline."""

import os

# Before anything imports Prefect, whose server and client would report usage.
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("DO_NOT_TRACK", "1")
# Prefect's client repeats a request that gets 502 or 503, but a database that restarts gives 500 too.
os.environ.setdefault("PREFECT_CLIENT_RETRY_EXTRA_CODES", "500,504")
