//! Sprag's reading of command lines, and its command supervisor.
