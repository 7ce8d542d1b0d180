//! Why a server gave no answer.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LspError {
    #[error("it has not answered yet")]
    Late,
    #[error("{0}")]
    Broken(String),
    /// The server works, but this question has no answer.
    #[error("{0}")]
    Query(String),
}

impl From<async_lsp::Error> for LspError {
    fn from(error: async_lsp::Error) -> Self {
        match error {
            async_lsp::Error::Response(refusal) => Self::Query(format!("it answered: {:.300}", refusal.message)),
            error => Self::Broken(error.to_string()),
        }
    }
}
