"""Prefect tasks: retries, logging and artifacts around one engine call each."""
