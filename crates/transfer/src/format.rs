//! How a JSON export identifies itself.

pub(crate) const FORMAT: &str = "sprag-export";
/// Raise it when a reader of older exports would misread a new one.
pub(crate) const EXPORT_VERSION: u32 = 1;
