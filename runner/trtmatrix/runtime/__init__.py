"""Starts workers, and has them build, load and run."""
