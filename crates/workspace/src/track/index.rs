//! Asks git which files it tracks and already holds, so that they need no copy. Nothing here writes to a repository.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use sprag_git::{Git, Repository};
use sprag_process::Running;

use super::manifest::{self, Blob, Manifest, ObjectId};
use crate::disk::MAX_FILE_BYTES;
use crate::stamp::{SECOND_NS, Stamp};

/// Selects the files with any attribute that can make them differ from their blobs.
const CONVERTED: &str = ":(exclude,attr:!text !eol !crlf !filter !ident !working-tree-encoding)";
const MAX_LISTING_BYTES: u64 = 64 << 20;

pub(super) fn blob_id(bytes: &[u8]) -> ObjectId {
    let mut hasher = sha1_smol::Sha1::from(format!("blob {}\0", bytes.len()));
    hasher.update(bytes);
    hasher.digest().bytes()
}

/// A repository's index, with paths relative to the workspace.
#[derive(Debug)]
pub(super) struct Index {
    pub(super) repository: Repository,
    stamp: Option<Stamp>,
    files: BTreeMap<Box<str>, Indexed>,
}

#[derive(Debug)]
pub(super) struct Indexed {
    pub(super) blob: Option<Blob>,
    /// Change time, modification time, inode and size at which the file is known to be its blob, byte for byte.
    clean_at: Option<(i64, i64, u32, u32)>,
}

impl Indexed {
    pub(super) fn is_clean_at(&self, stamp: &Stamp) -> bool {
        self.clean_at == Some((stamp.changed_ns, stamp.modified_ns, stamp.inode as u32, stamp.size as u32))
    }
}

impl Index {
    /// Empty if git is missing or refuses the repository.
    pub(super) fn read(repository: Repository, root: &Path, manifest: &mut Manifest) -> Self {
        let stamp = Stamp::of_index(&repository);
        // A manifest can store only a path that is UTF-8.
        let git_dir =
            Some(repository.common_dir()).filter(|it| it.to_str().is_some()).map(|it| manifest.add_git_dir(&it));
        let files = stamp.zip(git_dir).and_then(|(stamp, git_dir)| list(&repository, root, git_dir, stamp.modified_ns));
        Self { repository, stamp, files: files.unwrap_or_default() }
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.stamp != Stamp::of_index(&self.repository)
    }

    pub(super) fn get(&self, path: &str) -> Option<&Indexed> {
        self.files.get(path)
    }

    pub(super) fn tracks_within(&self, path: &str) -> bool {
        manifest::within(&self.files, path).next().is_some()
    }
}

fn list(repository: &Repository, root: &Path, git_dir: u32, written_ns: i64) -> Option<BTreeMap<Box<str>, Indexed>> {
    // The repository is either nested in the workspace or holds it.
    let (folder, prefix) = match repository.worktree.strip_prefix(root) {
        Ok(nested) => (&*repository.worktree, nested.to_str()?),
        Err(_) => (root, ""),
    };
    let git = Git::in_folder(folder);
    let mut listing = BufReader::new(git.spawn(&["ls-files", "-z", "--stage", "--debug"]).ok()?);
    // From the top, since older versions match attributes wrongly beneath it.
    let converted =
        Git::in_folder(&repository.worktree).with_pathspec_magic().spawn(&["ls-files", "-z", "--", CONVERTED]).ok()?;
    let autocrlf = git.run_blocking(&["config", "--default=false", "--type=bool", "core.autocrlf"], b"");

    let mut files = Vec::new();
    let converts_all = !autocrlf.is_ok_and(|value| value == b"false\n");
    while let Some((path, id, stat)) = read_listed(&mut listing) {
        let Ok(path) = String::from_utf8(path) else { continue };
        // A file changed within the tick in which the index was written may have changed again unseen.
        let clean_at = stat.filter(|&(changed, modified, ..)| !converts_all && changed.max(modified) < written_ns);
        let indexed = Indexed { blob: id.map(|id| Blob { git_dir, id }), clean_at };
        files.push((manifest::join(prefix, &path).into_boxed_str(), indexed));
    }
    let mut files = BTreeMap::from_iter(files);
    match converted.output(MAX_LISTING_BYTES).ok().filter(|output| output.status.success()) {
        None => files.values_mut().for_each(|indexed| indexed.clean_at = None),
        Some(output) => {
            for path in output.stdout.split_str("\0").filter_map(|path| path.to_path().ok()) {
                let path = repository.worktree.join(path);
                if let Some(indexed) = path.strip_prefix(root).ok().and_then(|path| files.get_mut(path.to_str()?)) {
                    indexed.clean_at = None;
                }
            }
        }
    }
    Some(files)
}

type Listed = (Vec<u8>, Option<ObjectId>, Option<(i64, i64, u32, u32)>);

/// Reads `MODE ID STAGE\tPATH\0`, and the indented lines of stat data after it. Git does not promise their layout;
/// should it change, files are hashed instead of taken on trust.
fn read_listed(output: &mut impl BufRead) -> Option<Listed> {
    let (mut head, mut stat) = (Vec::with_capacity(128), String::with_capacity(160));
    output.read_until(0, &mut head).ok()?;
    while output.fill_buf().ok()?.starts_with(b" ") {
        output.read_line(&mut stat).ok()?;
    }
    let (fields, path) = head.strip_suffix(b"\0")?.split_once_str("\t")?;
    let id = fields.split_str(" ").nth(1).and_then(|hex| hex.to_str().ok()?.parse::<sha1_smol::Digest>().ok());
    Some((path.to_vec(), id.map(|id| id.bytes()), parse_stat(&stat)))
}

fn parse_stat(text: &str) -> Option<(i64, i64, u32, u32)> {
    let mut words = text.split_ascii_whitespace();
    let mut field = |name| words.by_ref().skip_while(|word| *word != name).nth(1);
    let time = |text: &str| {
        let (seconds, nanos) = text.split_once(':')?;
        Some(i64::from(seconds.parse::<u32>().ok()?) * SECOND_NS + i64::from(nanos.parse::<u32>().ok()?))
    };
    Some((
        time(field("ctime:")?)?,
        time(field("mtime:")?)?,
        field("ino:")?.parse().ok()?,
        field("size:")?.parse().ok()?,
    ))
}

/// Reads blobs, with one git process for each repository.
#[derive(Default)]
pub(super) struct Blobs {
    readers: HashMap<PathBuf, Option<BufReader<Running>>>,
}

impl Blobs {
    /// `None` unless the blob is still there and is as long as the file was.
    pub(super) fn read(&mut self, git_dir: &Path, id: &ObjectId, size: u64) -> Option<Vec<u8>> {
        if size > MAX_FILE_BYTES {
            return None;
        }
        let start = || Git::in_folder(git_dir).with_env("GIT_DIR", ".").spawn(&["cat-file", "--batch"]).ok();
        let git = self.readers.entry(git_dir.to_owned()).or_insert_with(|| start().map(BufReader::new)).as_mut()?;
        let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        git.get_mut().send(format!("{hex}\n").as_bytes());
        let mut header = String::new();
        git.read_line(&mut header).ok()?;
        let length: u64 = header.split_whitespace().nth(2)?.parse().ok()?;
        let mut bytes = Vec::new();
        git.take(length.min(size)).read_to_end(&mut bytes).ok()?;
        std::io::copy(&mut git.take(length.saturating_sub(size) + 1), &mut std::io::sink()).ok()?;
        (length == size && blob_id(&bytes) == *id).then_some(bytes)
    }
}
