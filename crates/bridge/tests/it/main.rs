//! Tests of the bridge as a library.

#![allow(clippy::unwrap_used)]

mod install;
