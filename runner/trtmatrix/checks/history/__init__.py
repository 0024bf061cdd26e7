"""Steps in a cell's own stored runs."""
