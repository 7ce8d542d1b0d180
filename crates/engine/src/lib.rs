//! Sprag's agent loop, as a library.
