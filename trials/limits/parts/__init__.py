"""Each module here tries the limits of one part of Sprag, and describes itself in `PART`."""
