"""Reaching the nodes: sending a test, and asking the scheduler."""
