//! Sprag's confined file access, edits, change tracking and undo.
