//! Finds out whether the user signs and signs off their commits, and writes commits accordingly.
//!
//! Nothing is signed in a checkout. There, a signing program with a relative path would be one of the branch's files.

use std::io::Write;
use std::time::Duration;

use sprag_git::{Commit, Git};

use super::OrStop;
use crate::Error;
use crate::worker::{Worker, obstacle};

/// Enough to type a passphrase or to touch a key.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_INSPECTED_COMMITS: &str = "--max-count=1000";

pub(super) struct Conventions {
    pub(super) signs: bool,
    /// The whole trailer.
    pub(super) sign_off: Option<String>,
    /// The branch has signed commits, and nothing shows that the user has a key.
    has_only_others_signatures: bool,
}

pub(super) struct CommitObject {
    pub(super) tree: String,
    pub(super) parents: Vec<Commit>,
    /// Name, address and date.
    pub(super) author: [String; 3],
    pub(super) message: String,
}

impl Worker<'_> {
    /// Many people type `-S` and `-s` instead of setting anything, so the branch's commits count as much as the settings.
    pub(super) async fn conventions(&self) -> Result<Conventions, Error> {
        let user = &self.remote.user;
        let is_on = async |key| Ok(user.query(&["config", "--type=bool", key]).await?.is_some_and(|it| it == "true"));
        let mut list = vec!["rev-list", "--header", MAX_INSPECTED_COMMITS, &self.run.pushed, &self.run.head, "--not"];
        list.extend(self.run.base().map(|(_, base)| &**base));
        let (always_signs, always_signs_off, key, commits) = tokio::try_join!(
            is_on("commit.gpgsign"),
            is_on("format.signoff"),
            user.query(&["config", "user.signingkey"]),
            self.gate.git.entries(&list),
        )?;
        // Without an identity, making the commit fails and says so.
        let identity = self.signer().run(&["var", "GIT_COMMITTER_IDENT"]).await.unwrap_or_default();
        let identity = identity.split_inclusive('>').next().unwrap_or_default();
        let address = identity[identity.rfind('<').unwrap_or(0)..].to_lowercase();
        // The lines of a message are indented, so none passes for a header.
        let names_user = |commit: &str, label: &str| {
            commit.to_lowercase().lines().any(|line| line.starts_with(label) && line.contains(&address))
        };
        let signed: Vec<_> = commits.iter().filter(|commit| commit.contains("\ngpgsig")).collect();
        let signs = always_signs || signed.iter().any(|commit| key.is_some() || names_user(commit, "committer "));
        let signs_off = always_signs_off || commits.iter().any(|commit| names_user(commit, "    signed-off-by:"));
        Ok(Conventions {
            signs,
            sign_off: signs_off.then(|| format!("Signed-off-by: {identity}")),
            has_only_others_signatures: !signs && !signed.is_empty(),
        })
    }

    pub(crate) async fn would_rebase_lose_signatures(&self) -> Result<bool, Error> {
        Ok(self.conventions().await?.has_only_others_signatures)
    }

    pub(super) async fn read_commit(&self, commit: &str) -> Result<CommitObject, Error> {
        let format = "--format=%T%x00%P%x00%an%x00%ae%x00%ad%x00%B%x00";
        let log = ["log", "-1", "--no-show-signature", "--encoding=UTF-8", "--date=raw", format, commit, "--"];
        let mut fields = self.gate.git.entries(&log).await?.into_iter();
        let [tree, parents, name, address, date, message] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        let parents = parents.split_whitespace().map(Into::into).collect();
        Ok(CommitObject { tree, parents, author: [name, address, format!("@{date}")], message })
    }

    /// Writes it to the gate's repository, with the user as its committer.
    pub(super) async fn write_commit(&self, object: &CommitObject, signs: bool) -> OrStop<Commit> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.claim.folder.path)?;
            file.write_all(object.message.as_bytes()).map(|()| file)
        };
        let message = write().map_err(Error::file(&self.claim.folder.path))?;
        let path = message.path().to_string_lossy();
        let mut args = vec!["commit-tree", if signs { "--gpg-sign" } else { "--no-gpg-sign" }, "-F", &path];
        args.extend(object.parents.iter().flat_map(|parent| ["-p", parent]).chain([&*object.tree]));
        let author = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(&object.author);
        let git = author.fold(self.signer(), |git, (name, value)| git.with_env(name, value));
        match git.with_config("i18n.commitEncoding", "UTF-8").run(&args).await {
            Ok(commit) => Ok(Ok(commit)),
            Err(error) if signs => Ok(Err(obstacle(format!(
                "your commits are signed, and the gate cannot sign its own; make `git commit -S` work without a prompt, \
                 as by unlocking the key in its agent, and answer retry. {error}"
            )))),
            Err(error) => Err(error.into()),
        }
    }

    /// Runs at the top of the user's work tree, where their relative paths start.
    fn signer(&self) -> Git {
        self.remote.as_user.clone().with_env("GIT_DIR", self.gate.repository()).with_timeout(SIGNING_TIMEOUT)
    }
}
