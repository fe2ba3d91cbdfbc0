"""Parsers of the output of nccl-tests, DCGM and the like. Standard library only: the bare verifier runs them too."""
