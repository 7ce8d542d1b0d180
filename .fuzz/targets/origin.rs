//! Origins' addresses: one that is accepted is no option or helper of git's, has no password, and reads the same when a
//! worker parses it again. So does the origin of a web page.

#![no_main]

extern crate self as sprag_engine;

#[path = "../../crates/tasks/src/cluster/origin.rs"]
#[expect(dead_code, reason = "only the parsing is used")]
mod origin;

use origin::Origin;
use sprag_config::Environment;

/// This and the two modules stand in for those of the tasks' crate.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Git(#[from] sprag_git::Error),
}

mod error {
    pub(crate) fn refuse<T>(why: &str) -> Result<T, crate::Error> {
        Err(crate::Error::Invalid(why.into()))
    }
}

mod repository {
    pub(crate) fn git_in(_: &std::path::Path, _: &crate::Environment) -> sprag_git::Git {
        unreachable!("parsing runs no git")
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(page) = text.parse::<sprag_config::Origin>() {
        assert_eq!(page.as_str().parse().ok().as_ref(), Some(&page));
    }
    let Ok(origin) = Origin::parse(text) else { return };
    let url = origin.url();
    assert!(!url.starts_with('-') && !url.contains(char::is_control), "{url}");
    let helper = url.split_once("::").map(|(helper, _)| helper);
    assert!(!helper.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric())), "{url}");
    assert!(url::Url::parse(url).ok().is_none_or(|url| url.password().is_none()), "{url}");
    assert_eq!(Origin::parse(url).ok().as_ref(), Some(&origin));
    assert_eq!(origin.is_folder(), url.starts_with('/') || url.starts_with("file://"), "{url}");
    assert_eq!(origin.matches("*"), !origin.is_folder(), "{url}");
});
