"""Trials that drive a built Sprag binary from outside, as its users do. See README.md."""
