"""Killing the program, bringing it back, and judging what is left."""
