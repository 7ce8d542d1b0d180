//! The tools that Sprag offers to a model.
