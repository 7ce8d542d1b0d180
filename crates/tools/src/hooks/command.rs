//! A hook that is a command. It runs under a supervisor, and in the sandbox if it is a project's.

use sprag_config::Hook;
use sprag_core::HookRun;
use sprag_shell::{End, ShellCommand};
use sprag_workspace::JournalTarget;
use tokio_util::sync::CancellationToken;

use super::HookRunner;
use super::output::{MAX_OUTPUT_BYTES, Ran};
use crate::Script;

/// A supervisor gives a command no input, and joins its two streams. So this script feeds the hook, and holds back its
/// standard error until the end, where it follows the line `$mark`. It does not wait for the hook's background
/// children, which may keep that stream open. It goes on reading for them, since a write to a closed pipe would kill them.
const WRAPPER: &str = r#"exec 3>&1
{ (eval "$hook") <&4 2>&1 >&3 3>&- 4<&-; printf '\n%s%s\n' "$mark" "$?"; } | {
    errors=
    while IFS= read -r line; do
        case $line in "$mark"*)
            printf '\n%s\n%s' "$mark" "$errors"
            while read -r -n 4096 _; do :; done <&0 &
            exit "${line#"$mark"}"
        esac
        [ "${#errors}" -gt 20000 ] || errors="$errors$line
"
    done
    exit 125
}"#;

impl HookRunner {
    pub(super) async fn run_command(
        &self,
        hook: &Hook,
        line: &str,
        run: &HookRun,
        journal: Option<JournalTarget>,
        cancel: &CancellationToken,
    ) -> Ran {
        let (mark, input) = (format!("{}:", run.id), self.input_path(run));
        if !input.exists() {
            return Ran::Unknown(format!(
                "gave no verdict: {} cannot be written, or stayed on another machine",
                input.display()
            ));
        }
        let directory = hook.project_dir.as_ref().filter(|folder| folder.is_dir()).unwrap_or(&self.directory);
        let artifact = input.with_extension("output");
        let script = Script {
            session: self.session.clone(),
            call: run.id.clone(),
            text: format!("mark={mark} hook={}\nexec 4<{}\n{WRAPPER}", quoted(line), quoted(&input.to_string_lossy())),
            directory: directory.clone(),
            env: vec![("CLAUDE_PROJECT_DIR".into(), directory.to_string_lossy().into())],
            timeout: hook.timeout,
            artifact: artifact.clone(),
            readable: Some(self.folder.clone()),
            journal,
        };
        let grants = if hook.project_dir.is_some() { self.runner.usual_grants() } else { self.runner.user_grants() };
        // Hooks use `&` for work that is to go on. But a task's checkout is committed and removed, so a project's cannot.
        let detaches = hook.project_dir.is_none() || !self.runner.is_for_task();
        let command = ShellCommand { detaches, ..self.runner.confine(script, &grants).await };
        let report = match self.runner.shell.run(command, &mut |_| {}, cancel).await {
            Ok(report) => report,
            Err(error) => return Ran::Unknown(format!("gave no verdict: {error}")),
        };
        let whole = report.cut.then(|| std::fs::read(&artifact).unwrap_or_default());
        let _ = std::fs::remove_file(&artifact);
        let printed = whole.map_or(report.output, |bytes| String::from_utf8_lossy(&bytes).into());
        let (stdout, stderr) = printed.rsplit_once(&format!("\n{mark}\n")).unwrap_or((&printed, ""));
        let refusal = report.refusal.map(|refusal| format!("\n{refusal}")).unwrap_or_default();
        match report.end {
            End::Exited(code) if code != 2 && stdout.len() > MAX_OUTPUT_BYTES => Ran::too_long(),
            End::Exited(code) => Ran::Exited { code, stdout: stdout.into(), stderr: format!("{stderr}{refusal}") },
            End::Signalled(signal) => Ran::Failed(format!("was killed by signal {signal}")),
            End::TimedOut => Ran::timed_out(hook),
            End::Cancelled | End::NotStarted | End::Unknown => Ran::interrupted(),
        }
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
