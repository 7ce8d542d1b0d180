"""Faults from outside. Each is a function that causes one in a fresh world, mends it, and checks what came of it."""
