"""Finds the first bad release between two environments."""
