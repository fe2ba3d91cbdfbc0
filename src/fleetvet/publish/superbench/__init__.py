"""The `sb result` commands: the engine's results in SuperBench's tables and file formats."""
