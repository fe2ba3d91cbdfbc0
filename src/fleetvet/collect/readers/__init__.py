"""One module per kind of file. Each has a `READER`."""
