"""matrix.yaml to validated settings to planned cells."""
