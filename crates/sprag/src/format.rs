//! The value of `--format`.

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    #[value(alias = "default")]
    Text,
    Json,
}
