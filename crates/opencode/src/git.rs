//! Asks git about a repository. Any failure counts as having no answer.

use sprag_git::Git;

const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// What git printed, up to a limit. `None` if that is nothing, as outside a repository.
pub(crate) async fn git(folder: &str, args: &[&str]) -> Option<String> {
    // Otherwise `diff` lists a file that was only touched, and prints no patch for it.
    let git = Git::in_folder(folder.as_ref()).with_config("diff.autoRefreshIndex", "true");
    git.read_start(args, MAX_OUTPUT_BYTES).await.ok().filter(|output| !output.is_empty())
}

pub(crate) async fn git_line(folder: &str, args: &[&str]) -> Option<String> {
    git(folder, args).await?.lines().min().map(Into::into)
}
