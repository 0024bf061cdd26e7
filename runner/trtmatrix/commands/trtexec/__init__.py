"""Turns a trtexec command into settings."""
