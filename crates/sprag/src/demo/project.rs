//! The demo's scratch project and its model's script. It needs nothing but `sh`.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde_json::{Value, json};
use sprag_engine::Environment;
use sprag_process::Program;
use tempfile::TempDir;

/// How many commands the script runs. The last is the release.
pub(super) const COMMANDS: usize = 3;
const TEST_TIMEOUT: Duration = Duration::from_secs(20);

const FILES: [(&str, &str); 3] = [
    ("price.sh", "# The total in cents, given a price and a quantity.\ntotal() {\n  echo $(($1 + $2))\n}\n"),
    (
        "test.sh",
        ". ./price.sh\ngot=$(total 250 4)\n[ \"$got\" = 1000 ] || { echo \"FAIL: expected 1000, got $got\"; exit 1; }\necho PASS\n",
    ),
    ("release.sh", "echo 1.0.1 >> releases.log\nsleep 2\necho 'released 1.0.1'\n"),
];

fn script() -> Value {
    let step = |text: &str, tool: &str, arguments: Value| json!({"text": text, "calls": [{"tool": tool, "arguments": arguments}], "delay_ms": 250});
    let fix = json!({"filePath": "price.sh", "oldString": "$1 + $2", "newString": "$1 * $2"});
    json!([
        step("First, how the test fails.", "bash", json!({"command": "sh test.sh"})),
        step("", "read", json!({"filePath": "price.sh"})),
        step("It adds where it should multiply.", "edit", fix),
        step("", "bash", json!({"command": "sh test.sh"})),
        step("Now the release, which must not happen twice.", "bash", json!({"command": "sh release.sh"})),
        {"text": "total() added the quantity instead of multiplying by it. The test passes, and 1.0.1 is released."},
    ])
}

pub(super) struct Project {
    scratch: TempDir,
    folder: PathBuf,
}

impl Project {
    pub(super) fn create() -> io::Result<Self> {
        let scratch = tempfile::Builder::new().prefix("sprag-demo-").tempdir()?;
        let folder = scratch.path().join("project");
        fs::create_dir(&folder)?;
        FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        fs::write(scratch.path().join("script.json"), script().to_string())?;
        Ok(Self { scratch, folder })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn model(&self) -> String {
        format!("scripted/{}", self.scratch.path().join("script.json").display())
    }

    /// A home of its own, so that the user's settings and sessions play no part.
    pub(super) fn env(&self, outer: &Environment) -> Environment {
        let home = self.scratch.path().to_string_lossy();
        [("HOME", &*home), ("PATH", outer.get("PATH").unwrap_or("/usr/bin:/bin"))].into_iter().collect()
    }

    pub(super) async fn release_has_begun(&self) {
        while self.releases().unwrap_or(0) == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn releases(&self) -> io::Result<usize> {
        Ok(fs::read_to_string(self.folder.join("releases.log"))?.lines().count())
    }

    pub(super) fn passes_its_test(&self) -> io::Result<bool> {
        let test = Program::new("/bin/sh", TEST_TIMEOUT).args(["test.sh"]).current_dir(&self.folder);
        Ok(test.spawn()?.output_with(|_| Ok(()))?.status.success())
    }
}
