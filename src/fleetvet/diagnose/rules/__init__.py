"""SuperBench's rule files: reading them, matching their patterns to keys, and evaluating their criteria."""
