"""Keys, the fleet's matrix, parts and faults, and the configuration."""
