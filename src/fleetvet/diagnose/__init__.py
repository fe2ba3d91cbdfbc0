"""From measurements to findings, and from findings to verdicts."""
