//! Opens an address in the user's browser.

use std::process::{Command, Stdio};

use sprag_config::Environment;
use sprag_process::{absolute_search_path, detach};

/// Returns whether a browser was started. `BROWSER` names one, with any arguments.
pub fn open(url: &str, env: &Environment) -> bool {
    let mut words = env.get("BROWSER").or_else(|| desktop_opener(env)).unwrap_or_default().split_whitespace();
    let Some(program) = words.next() else { return false };
    let mut command = Command::new(program);
    command.args(words).arg(url).env_clear().envs(env.iter());
    command.env("PATH", absolute_search_path(env.get("PATH").unwrap_or_default()));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // It may be the browser itself, which stays open long afterwards.
    detach(&mut command).spawn().map(|mut child| std::thread::spawn(move || child.wait())).is_ok()
}

fn desktop_opener(env: &Environment) -> Option<&'static str> {
    if cfg!(target_os = "macos") {
        env.get("SSH_CONNECTION").is_none().then_some("open")
    } else {
        env.get("DISPLAY").or(env.get("WAYLAND_DISPLAY")).map(|_| "xdg-open")
    }
}
