//! Sprag's HTTP server.
