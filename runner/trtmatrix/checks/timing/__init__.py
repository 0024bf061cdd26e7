"""How fast cells are, side by side."""
