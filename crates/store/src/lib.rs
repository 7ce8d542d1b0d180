//! Sprag's SQLite event log, artifacts, session ownership and subscriptions.
