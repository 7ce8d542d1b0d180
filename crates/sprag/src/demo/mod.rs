//! `sprag demo`: a real server repairs a scratch project, is killed in the middle of a command, and finishes.

mod project;
mod server;

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::json;
use sprag_core::{Ending, Intent, Update};
use sprag_engine::{Engine, Environment, SessionUpdates};

use self::project::Project;
use self::server::Server;
use crate::exit::Exit;
use crate::progress::ProgressPrinter;
use crate::signals::StopSignals;
use crate::terminal::{self, DIM, GREEN, YELLOW};

const TASK: &str = "Make the failing test pass, then release.";
const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn demo(env: &Environment) -> anyhow::Result<Exit> {
    let mut stops = StopSignals::listen()?;
    let project = Project::create().context("cannot make a scratch project; check TMPDIR")?;
    tokio::select! {
        played = tokio::time::timeout(TIMEOUT, play(&project, env)) => played.context("the demo stalled")?.map(|()| Exit::Done),
        () = stops.any() => Ok(Exit::Cancelled),
    }
}

async fn play(project: &Project, outer: &Environment) -> anyhow::Result<()> {
    let env = project.env(outer);
    terminal::note(DIM, "The model in this demo is scripted. The server, the tools, the files and the crash are real.");
    let server = Server::start(project.folder(), &env).await?;
    let opened = server.post("/projects/open", json!({"path": project.folder()})).await?;
    let rules = [json!({"tool": "*", "action": "allow"})];
    let new = json!({"project_id": opened["id"], "mode": "build", "model": project.model(), "rules": rules});
    let id = server.post("/sessions", new).await?["id"].as_str().context("the server named no session")?.parse()?;

    // This process only watches, through the log that both servers write.
    let session = Engine::open(env.clone())?.session(&id).await?;
    let (mut updates, mut progress) = (session.updates().await?, ProgressPrinter::new());
    progress.note(YELLOW, &format!("\n> {TASK}"));
    let message = server.post(&format!("/sessions/{id}/messages"), json!({"text": TASK})).await?;
    let mut commands = 0;
    let is_releasing = |update: &Update| {
        commands += usize::from(
            matches!(update, Update::Call { call, .. } if matches!(call.running(), Some(Intent::Command { .. }))),
        );
        commands == project::COMMANDS
    };
    show_until(&mut updates, &mut progress, is_releasing).await?;
    project.release_has_begun().await;

    let pid = server.kill().await?;
    progress
        .note(YELLOW, &format!("\n! Killed the server (process {pid}) with SIGKILL, in the middle of that command."));
    let server = Server::start(project.folder(), &env).await?;
    progress.note(YELLOW, "! Started a new server, and sent it nothing.\n");
    show_until(&mut updates, &mut progress, |update| matches!(update, Update::TurnFinished(_))).await?;
    let finished = session.wait(&message["id"].as_str().context("the server named no message")?.parse()?).await?;
    server.kill().await?;

    ensure!(finished.ending == Ending::Answered, "the turn did not finish: {:?}", finished.ending);
    progress.answer(&finished.answer)?;
    let releases = project.releases()?;
    ensure!(releases == 1, "the release ran {releases} times");
    ensure!(project.passes_its_test()?, "the test still fails");
    terminal::note(GREEN, "\nChecked on disk: the test passes, and releases.log has one line.");
    terminal::print("The turn finished after the crash, and the command ran once.")?;
    terminal::note(
        DIM,
        "Next: set a key such as ANTHROPIC_API_KEY, and try `sprag run \"your task\"` in a repository.",
    );
    Ok(())
}

async fn show_until(
    updates: &mut SessionUpdates,
    progress: &mut ProgressPrinter,
    mut is_last: impl FnMut(&Update) -> bool,
) -> anyhow::Result<()> {
    loop {
        let batch = updates.next().await?;
        batch.updates.iter().for_each(|update| progress.show(update));
        if batch.updates.iter().any(&mut is_last) {
            return Ok(());
        }
    }
}
