"""Inputs far past a limit. Each module with `CASES` is one group of `python3 -m trials limits`."""
