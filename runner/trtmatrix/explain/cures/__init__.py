"""Searches for the smallest change of settings with which a failing cell passes."""
