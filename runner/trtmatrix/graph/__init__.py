"""Reads, edits and cuts ONNX graphs."""
