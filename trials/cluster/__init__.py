"""A cluster on one machine: real servers and workers, each in a network namespace of its own."""
