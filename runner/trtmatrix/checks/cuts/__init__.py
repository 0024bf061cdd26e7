"""Cuts parts out of a graph, and finds the smallest that shows a fault."""
