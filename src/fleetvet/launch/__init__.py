"""Sending the verifier to nodes, and getting the results back."""
