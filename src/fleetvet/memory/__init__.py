"""What earlier runs add to a diagnosis."""
