//! Makes a task's key hold across processes, with any agent, for a caller that keeps no record of its own.
//!
//! Each key has a receipt in the data folder: a line when the task is begun, and another with its answer.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use sprag_core::{ContentId, IdSeed, MessageId};
use sprag_engine::Environment;
use tokio_util::sync::CancellationToken;

use crate::retry::Evidence;
use crate::{Answer, Driver, Failure, FailureKind, OnProgress, Task};

const RECEIPTS: &str = "tasks";
/// A key that is used again after this long may name a new task.
const RECEIPT_LIFETIME: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// The receipts that may be removed.
pub fn expired_receipts(env: &Environment) -> Vec<PathBuf> {
    let receipts = env.data_dir().into_iter().flat_map(|data| data.join(RECEIPTS).read_dir()).flatten().flatten();
    let age = |path: &PathBuf| path.metadata().ok()?.modified().ok()?.elapsed().ok();
    receipts.map(|entry| entry.path()).filter(|path| age(path).is_some_and(|age| age > RECEIPT_LIFETIME)).collect()
}

/// A key for a task that nobody will ask for again.
pub fn new_key() -> MessageId {
    MessageId::new(IdSeed { at: sprag_engine::now(), counter: 0, random: fastrand::u128(..) })
}

impl Driver {
    /// As `run`, but a second call with the task's key repeats the answer, resumes the work, or is withheld.
    pub async fn run_once(
        &mut self,
        task: &Task,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, Failure> {
        let refuse =
            |why| Failure { kind: FailureKind::Failed, message: format!("task {} {why}", task.key), session: None };
        let unrecorded = |error: io::Error| refuse(format!("cannot be recorded: {error}"));
        let (mut receipt, recorded) = open_receipt(&self.env, task).map_err(unrecorded)?;
        let fingerprint = ContentId::of(json!([task.prompt, task.schema]).to_string().as_bytes()).0;
        let (may_have_begun, rest) = match recorded.split_once('\n') {
            Some((sent, _)) if sent != fingerprint => {
                return Err(refuse("was already sent with another text or schema; give a new task a new id".into()));
            }
            Some((_, rest)) => (true, rest),
            None => (false, ""),
        };
        if let Ok((text, structured, usage)) = serde_json::from_str(rest) {
            // An answer of `null` is stored like none.
            let structured = task.schema.is_some().then_some(structured);
            return Ok(Answer { text, structured, usage });
        }
        let begun = format!("{fingerprint}\n");
        // Whatever a crash left half written is cut off.
        receipt.set_len(if may_have_begun { begun.len() as u64 } else { 0 }).map_err(unrecorded)?;
        if !may_have_begun {
            append(&mut receipt, &begun).map_err(unrecorded)?;
        }
        let task = Task { may_have_begun: may_have_begun || task.may_have_begun, ..task.clone() };
        let result = self.run_masked(&task, on_progress, cancel).await;
        // If this fails the task stays begun, which is the safe side.
        let _ = match &result {
            Ok(Answer { text, structured, usage }) => {
                append(&mut receipt, &json!([text, structured, usage]).to_string())
            }
            Err((_, Evidence::None)) if !task.may_have_begun => receipt.set_len(0),
            Err(_) => Ok(()),
        };
        result.map_err(|(failure, _)| failure)
    }
}

/// The file is locked until it is dropped.
fn open_receipt(env: &Environment, task: &Task) -> io::Result<(File, String)> {
    let folder = env.data_dir().map_err(io::Error::other)?.join(RECEIPTS);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let name = ContentId::of(format!("{} {}", task.key, task.directory.display()).as_bytes()).0;
    let mut file = File::options().read(true).append(true).create(true).open(folder.join(name))?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another process is running it; wait for that one"),
        TryLockError::Error(error) => error,
    })?;
    File::open(&folder)?.sync_all()?;
    let mut recorded = Vec::new();
    file.read_to_end(&mut recorded)?;
    Ok((file, String::from_utf8_lossy(&recorded).into()))
}

fn append(receipt: &mut File, text: &str) -> io::Result<()> {
    receipt.write_all(text.as_bytes())?;
    receipt.sync_data()
}
