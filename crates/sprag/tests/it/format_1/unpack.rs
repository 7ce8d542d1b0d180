//! Moves the stored data to a test's own folder, and to the present.
//!
//! Only three things change: the path, the names that are hashes of it, and times. Those hashes are spelled out here
//! as format 1 made them, so that a version which makes them differently fails.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::world::World;

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/format_1/stored.tar.gz");
const OLD_ROOT: &str = "/tmp/sprag-format-1";
const DATA: &str = "home/.local/share/sprag";

pub(super) async fn unpack() -> World {
    let world = World::new().await;
    let root = world.root.to_str().unwrap();
    fs::remove_dir_all(&world.repo).unwrap();
    let tar = std::process::Command::new("tar").args(["-xzpmof", ARCHIVE, "-C", root]).status().unwrap();
    assert!(tar.success());

    let index: Value = serde_json::from_slice(&fs::read(world.root.join("index.json")).unwrap()).unwrap();
    let mut names = vec![(OLD_ROOT.to_owned(), root.to_owned()), move_manifest(root)];
    names.extend(derived_names(OLD_ROOT, &world.root).into_iter().zip(derived_names(root, &world.root)));
    let delay_ms = since_epoch().as_millis() as i64 - index["made_at"].as_i64().unwrap();
    let relocation = Relocation { names, delay_ms, time: Regex::new(r#"(_at": ?)(\d{13})\b"#).unwrap() };
    relocation.apply_to_database(&world.root.join(DATA).join("sprag.db"));
    relocation.apply_to_files(&world.root);
    end_commands_now(&world.root.join(DATA).join("spool"));
    // The upgrade: the gate's hook finds the new program where the old one was.
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_sprag"), world.root.join("bin/sprag")).unwrap();
    world
}

fn since_epoch() -> std::time::Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

fn hash(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    blake3::hash(bytes.as_ref()).to_hex()[..digits].into()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn manifest_key(workspace: &str) -> String {
    hash(format!("{workspace}1"), 16)
}

/// The ids and file names that would be made under `root`, for the workspaces that are in `unpacked`.
fn derived_names(root: &str, unpacked: &Path) -> Vec<String> {
    let project = |folder: &str| format!("prj_{}", hash(format!("{root}/{folder}"), 24));
    let mut names = vec![
        format!("ses_{}", hash(format!("{} message held-1", project("held")), 26)),
        format!("ses_{}", hash(format!("{} receipt-1", project("receipt")), 26)),
        hash(format!("receipt-1 {root}/receipt"), 64),
    ];
    for path in entries(unpacked).iter().filter(|path| path.is_dir()) {
        let folder = path.file_name().unwrap().to_str().unwrap();
        names.extend([project(folder), manifest_key(&format!("{root}/{folder}"))]);
    }
    names
}

/// The uncollected command's manifest names its git folder, and its mark holds the manifest's length and checksum.
/// Returns that part of the mark, before and after.
fn move_manifest(root: &str) -> (String, String) {
    let key = manifest_key(&format!("{OLD_ROOT}/uncollected"));
    let is_meant = |path: &PathBuf| path.extension().unwrap() == "manifest" && path.to_str().unwrap().contains(&key);
    let path = entries(&Path::new(root).join(DATA).join("manifests")).into_iter().find(is_meant).unwrap();
    // Postcard writes a string after its length, seven bits to a byte.
    let git_folder = |root: &str| {
        let text = format!("{root}/uncollected/.git");
        let length = match text.len() {
            length @ ..128 => vec![length as u8],
            length => vec![length as u8 | 128, (length >> 7) as u8],
        };
        [length, text.into_bytes()].concat()
    };
    let (old, from) = (fs::read(&path).unwrap(), git_folder(OLD_ROOT));
    let at = old.windows(from.len()).position(|bytes| bytes == from).unwrap();
    let new = [&old[..at], &git_folder(root), &old[at + from.len()..]].concat();
    fs::write(path, &new).unwrap();
    let extent = |bytes: &[u8]| format!("-{}-{}-", bytes.len(), hash(bytes, 16));
    (extent(&old), extent(&new))
}

/// Unpacking has touched every file, and one that is touched after a command's end is not counted as its change.
fn end_commands_now(spool: &Path) {
    let now = since_epoch();
    for path in entries(spool).iter().filter(|path| path.extension().unwrap() == "record") {
        let record = fs::read_to_string(path).unwrap();
        let mut status: Value = serde_json::from_str(record.strip_prefix("claimed\n").unwrap()).unwrap();
        status["ended_at"] = json!({"secs_since_epoch": now.as_secs(), "nanos_since_epoch": now.subsec_nanos()});
        fs::write(path, format!("claimed\n{status}")).unwrap();
    }
}

struct Relocation {
    /// Old and new.
    names: Vec<(String, String)>,
    delay_ms: i64,
    time: Regex,
}

impl Relocation {
    fn apply(&self, text: &str) -> String {
        let text = self.names.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
        let delay = |found: &Captures| format!("{}{}", &found[1], found[2].parse::<i64>().unwrap() + self.delay_ms);
        self.time.replace_all(&text, delay).into()
    }

    fn apply_to_database(&self, path: &Path) {
        let mut db = rusqlite::Connection::open(path).unwrap();
        let db = db.transaction().unwrap();
        db.execute("UPDATE events SET created_at = created_at + ?1", [self.delay_ms]).unwrap();
        for (table, columns) in [
            ("sessions", &["id", "project", "directory", "summary"][..]),
            ("events", &["event"]),
            ("projects", &["id", "path"]),
        ] {
            for column in columns {
                let mut select = db.prepare(&format!("SELECT DISTINCT {column} FROM {table}")).unwrap();
                let values: Vec<String> = select.query_map([], |row| row.get(0)).unwrap().flatten().collect();
                let update = format!("UPDATE {table} SET {column} = ?2 WHERE {column} = ?1");
                for old in values {
                    db.execute(&update, [&old, &self.apply(&old)]).unwrap();
                }
            }
        }
        db.commit().unwrap();
    }

    fn apply_to_files(&self, folder: &Path) {
        for path in entries(folder).into_iter().filter(|path| !path.is_symlink()) {
            if path.is_dir() {
                self.apply_to_files(&path);
            } else if let Ok(text) = fs::read_to_string(&path)
                && self.apply(&text) != text
            {
                fs::write(&path, self.apply(&text)).unwrap();
            }
            let name = self.apply(path.file_name().unwrap().to_str().unwrap());
            fs::rename(&path, folder.join(name)).unwrap();
        }
    }
}
