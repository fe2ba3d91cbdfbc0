"""Baselines: the figures that a healthy node should reach."""
