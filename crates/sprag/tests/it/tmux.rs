//! A shell in a tmux server of its own, to type into and look at.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};

use crate::world::{PATIENCE, World};

pub(crate) const PLACEHOLDER: &str = "Ask for a change";

pub(crate) struct Tmux {
    socket: PathBuf,
    root: String,
}

impl Tmux {
    pub(crate) fn open(world: &World, width: u16, height: u16) -> Self {
        let tmux = Self { socket: world.root.join("tmux"), root: world.root.display().to_string() };
        let program = PathBuf::from(env!("CARGO_BIN_EXE_sprag"));
        let path = format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut server = tmux.command(&["new-session", "-d", "-x", &width.to_string(), "-y", &height.to_string()]);
        server.args(["bash", "--norc", "--noprofile"]).current_dir(&world.repo).env_clear().envs(world.env.clone());
        server.envs([
            ("PATH", &*path),
            ("PS1", "shell> "),
            ("LANG", "C.UTF-8"),
            ("BASH_SILENCE_DEPRECATION_WARNING", "1"),
        ]);
        assert!(server.env("OPENCODE_CONFIG_CONTENT", world.settings.to_string()).status().expect("tmux").success());
        tmux
    }

    /// With `sprag` running in it.
    pub(crate) async fn chat(world: &World, width: u16, height: u16) -> Self {
        let tmux = Self::open(world, width, height);
        tmux.see("shell>").await;
        tmux.enter("sprag");
        tmux.see(PLACEHOLDER).await;
        tmux
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// By tmux's names for them, such as `Escape` and `C-c`.
    pub(crate) fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub(crate) fn write(&self, text: &str) {
        self.press(&["-l", "--", text]);
    }

    pub(crate) fn enter(&self, text: &str) {
        self.write(text);
        self.press(&["Enter"]);
    }

    pub(crate) fn paste(&self, text: &str) {
        self.run(&["set-buffer", "--", text]);
        self.run(&["paste-buffer", "-p"]);
    }

    /// Returns once the program can know. After one resize, tmux keeps the next from it for a moment.
    pub(crate) async fn resize(&self, width: u16) {
        self.run(&["resize-window", "-x", &width.to_string()]);
        let path = self.run(&["display-message", "-p", "#{pane_tty}"]);
        let terminal = rustix::fs::open(path.trim(), OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        self.until("the new size", |_| rustix::termios::tcgetwinsize(&terminal).unwrap().ws_col == width).await;
    }

    /// With its scrollback.
    pub(crate) fn screen(&self) -> String {
        self.run(&["capture-pane", "-p", "-S", "-"]).trim_end().replace('\u{a0}', " ")
    }

    pub(crate) async fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "never saw {what}:\n{screen}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(crate) async fn see(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text)).await
    }

    /// The screen once it shows this text and no work.
    pub(crate) async fn idle_after(&self, text: &str) -> String {
        let is_idle = |screen: &str| !screen.contains("esc cancels") && !screen.contains(" Working");
        let has_footer = |screen: &str| screen.lines().last().is_some_and(|line| line.contains(" · local/"));
        self.until(text, |screen| screen.contains(text) && is_idle(screen) && has_footer(screen)).await
    }

    pub(crate) async fn back_in_shell(&self) -> String {
        self.until("the shell", |screen| screen.ends_with("shell>")).await
    }

    /// Signals the `sprag` that runs in the shell.
    pub(crate) fn signal(&self, signal: Signal) {
        let terminal = self.run(&["display-message", "-p", "#{pane_tty}"]);
        let found =
            Command::new("pgrep").args(["-x", "-t", terminal.trim().trim_start_matches("/dev/"), "sprag"]).output();
        let pid = Pid::from_raw(String::from_utf8(found.unwrap().stdout).unwrap().trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(pid, signal).unwrap();
    }

    /// Without what differs from run to run.
    pub(crate) fn stable(&self, screen: &str) -> String {
        let screen = screen.replace(&self.root, "/ROOT").replace(env!("CARGO_PKG_VERSION"), "VERSION");
        let patterns =
            [(r"ses_\w+", "SESSION"), (r"\b\d+s\b", "Ns"), ("[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]", "⠿"), (r"\b[0-9a-f]{10}\b", "COMMIT")];
        let replace =
            |text: String, (pattern, name)| regex::Regex::new(pattern).unwrap().replace_all(&text, name).into_owned();
        let screen = patterns.into_iter().fold(screen, replace);
        screen
            .lines()
            .skip_while(|line| line.starts_with("shell>") || line.starts_with("sprag VERSION"))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).output();
    }
}
