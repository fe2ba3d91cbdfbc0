"""Peer diagnosis: learning from the fleet what normal is. docs/statistics.md explains the method."""
