"""Stages models, inputs and precision variants in the cache."""
