//! Sprag as the engine behind a host that keeps its own tools.
