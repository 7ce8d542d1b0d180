//! Collects once a day, in a process of its own: no command waits for it, or pays for its memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use sprag_engine::Environment;

const INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
const FIRST_CHECK: Duration = Duration::from_secs(60);
const CHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// A new data folder is left alone for a day, unless its database outgrows this.
const YOUNG_DATABASE_BYTES: u64 = 8 << 20;
/// Holds the reports. Its time of change is that of the last collection.
const LOG: &str = "gc.log";
/// Past it, the log starts afresh.
const MAX_LOG_BYTES: u64 = 1 << 20;

/// Starts a collection whenever one is due while this lives, and when it is dropped.
pub(crate) struct DailyGc(PathBuf);

impl DailyGc {
    pub(crate) fn watch(env: &Environment) -> Option<Self> {
        let data_dir = env.data_dir().ok()?;
        let watched = data_dir.clone();
        tokio::spawn(async move {
            tokio::time::sleep(FIRST_CHECK).await;
            loop {
                start_if_due(&watched);
                tokio::time::sleep(CHECK_INTERVAL).await;
            }
        });
        Some(Self(data_dir))
    }
}

impl Drop for DailyGc {
    fn drop(&mut self) {
        start_if_due(&self.0);
    }
}

fn start_if_due(data_dir: &Path) {
    if is_due(data_dir)
        && let Err(error) = start(data_dir)
    {
        tracing::warn!("cannot start the daily `sprag gc`: {error}");
    }
}

fn is_due(data_dir: &Path) -> bool {
    // A time in the future is a clock's mistake, which must not put collection off.
    let is_old = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) > INTERVAL;
    match data_dir.join(LOG).metadata() {
        Ok(log) => log.modified().is_ok_and(is_old),
        Err(_) => {
            let is_large = data_dir.join("sprag.db").metadata().is_ok_and(|file| file.len() > YOUNG_DATABASE_BYTES);
            is_large || data_dir.metadata().and_then(|it| it.created().or_else(|_| it.modified())).is_ok_and(is_old)
        }
    }
}

fn start(data_dir: &Path) -> io::Result<()> {
    let log = File::options().append(true).create(true).mode(0o600).open(data_dir.join(LOG))?;
    if log.metadata()?.len() > MAX_LOG_BYTES {
        log.set_len(0)?;
    }
    // Beforehand, so that a collection that fails is not tried again by every command.
    log.set_modified(SystemTime::now())?;
    // On Linux this holds even after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut collector = tokio::process::Command::new(program);
    sprag_process::descriptors::restore_limit(collector.as_std_mut());
    collector.arg0("sprag").args(["gc", "--daily"]).process_group(0);
    collector.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn().map(drop)
}
