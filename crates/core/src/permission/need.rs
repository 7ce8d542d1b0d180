//! What a call needs permission for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    /// The name that rules use, such as `read`, `edit`, `bash`, `external_directory` or that of an MCP tool.
    pub permission: String,
    /// Each path or command. All of them must be allowed.
    pub subjects: Vec<Subject>,
    /// The patterns that are shown, and allowed from then on if the person says "remember".
    pub remember: Vec<String>,
}

impl Need {
    /// A need for one fully known subject.
    pub fn new(permission: &str, subject: impl Into<String>, remember: impl Into<String>) -> Self {
        Self { permission: permission.into(), subjects: vec![Subject::exact(subject)], remember: vec![remember.into()] }
    }
}

/// One path or command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// The only spelling that an allow rule can match: `./git` must not pass as `git`.
    pub spelling: Spelling,
    /// Other spellings, which deny and ask rules match as well: `rm x` for `X=1 /bin/rm x`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Spelling>,
}

impl Subject {
    pub fn exact(text: impl Into<String>) -> Self {
        Self { spelling: Spelling::exact(text), aliases: Vec::new() }
    }

    /// Something that could not be read, and so might be anything.
    pub fn opaque(text: impl Into<String>) -> Self {
        Self { spelling: Spelling { text: text.into(), stem: Some(String::new()) }, aliases: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub text: String,
    /// Set when only a beginning is known before the command runs: `git ` for `git $verb`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stem: Option<String>,
}

impl Spelling {
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), stem: None }
    }
}
