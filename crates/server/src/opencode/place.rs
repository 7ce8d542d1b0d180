//! Which folder a request is about, and the project that OpenCode would see there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use sprag_engine::worktree_of;
use tokio::sync::OnceCell;

use super::git::git_line;
use crate::error::ApiError;
use crate::extract::Params;
use crate::state::App;

/// More folders than this, and the server starts to learn them anew.
const MAX_KNOWN_PLACES: usize = 1000;

pub(crate) struct Place {
    pub(super) directory: String,
    /// `None` outside git.
    pub(super) worktree: Option<String>,
    /// The repository's first commit, or `global`.
    pub(super) project: String,
}

impl Place {
    pub(super) fn root(&self) -> &str {
        self.worktree.as_deref().unwrap_or("/")
    }

    pub(super) fn relative(&self) -> &str {
        self.directory.strip_prefix(self.root()).unwrap_or_default().trim_start_matches('/')
    }
}

pub(crate) struct Places {
    default: PathBuf,
    known: Mutex<HashMap<String, Arc<OnceCell<Arc<Place>>>>>,
}

impl Places {
    pub(crate) fn new(default: PathBuf) -> Self {
        Self { default, known: Mutex::default() }
    }

    pub(super) async fn at(&self, directory: &str) -> Arc<Place> {
        let cell = {
            let mut known = self.known.lock();
            if known.len() >= MAX_KNOWN_PLACES {
                known.clear();
            }
            known.entry(directory.into()).or_default().clone()
        };
        let find = async || {
            let worktree = worktree_of(Path::new(directory)).map(|root| root.to_string_lossy().into_owned());
            let project = match &worktree {
                Some(root) => git_line(root, &["rev-list", "--max-parents=0", "HEAD"]).await,
                None => None,
            };
            Arc::new(Place {
                directory: directory.into(),
                worktree,
                project: project.unwrap_or_else(|| "global".into()),
            })
        };
        cell.get_or_init(find).await.clone()
    }
}

/// The folder that a request names, or else the server's own.
pub(super) struct Directory(pub(super) String);

impl FromRequestParts<App> for Directory {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            directory: Option<String>,
            #[serde(rename = "location[directory]")]
            location: Option<String>,
        }
        let Params(Named { directory, location }) = Params::from_request_parts(parts, app).await?;
        let header = parts.headers.get("x-opencode-directory").map(|header| String::from_utf8_lossy(header.as_bytes()));
        let named = directory.or(location).or(header.map(Into::into)).unwrap_or_default();
        // Some clients encode the query twice, but a folder may also really have a `%` in its name.
        let [plain, decoded] =
            [&*named, &percent_decode_str(&named).decode_utf8_lossy()].map(|name| app.places.default.join(name));
        let path = plain.canonicalize().or_else(|_| decoded.canonicalize()).unwrap_or(decoded);
        Ok(Self(path.to_string_lossy().into_owned()))
    }
}
