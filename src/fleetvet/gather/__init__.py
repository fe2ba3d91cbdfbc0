"""The fleet that a run judges: what arrived tonight, from near and far, over what the store has."""
