//! Settings and instructions, tested with real files.

mod instructions;
mod machine;
mod mistakes;
mod sources;
mod values;
