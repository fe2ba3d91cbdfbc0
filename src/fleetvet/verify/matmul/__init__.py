"""Batch matmuls whose right answer is known exactly."""
