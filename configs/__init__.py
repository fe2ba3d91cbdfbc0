"""Shipped YAML."""
