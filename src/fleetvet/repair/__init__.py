"""Return to service: a node after a change."""
