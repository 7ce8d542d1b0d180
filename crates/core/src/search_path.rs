//! The `PATH` of the programs that Sprag itself starts in a repository.

/// Without relative folders, through which a file in the repository could pass for git or one of its helpers.
pub fn absolute_search_path(path: &str) -> String {
    path.split(':').filter(|folder| folder.starts_with('/')).collect::<Vec<_>>().join(":")
}
