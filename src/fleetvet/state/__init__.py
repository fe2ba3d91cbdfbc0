"""What lasts from run to run: incidents, carried evidence and history."""
