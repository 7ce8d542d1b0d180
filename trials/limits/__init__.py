"""Limits on the size, count and nesting of input: a table of cases, and the means to try one."""
