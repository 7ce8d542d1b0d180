//! Embeds the engine: runs one task in the current folder, allows its edits and nothing else, and prints the answer.
//!
//!     cargo run -p sprag-engine --example embed -- "fix the spelling in README.md"
//!
//! The model and its key come from the same settings and variables as for `sprag run`.

use std::error::Error;
use std::path::Path;

use sprag_engine::core::{Ending, Event, Mode, Request};
use sprag_engine::{Decision, Engine, Environment, NewMessage, NewSession, Notice};

fn main() -> Result<(), Box<dyn Error>> {
    // Each command is supervised by a second copy of this program, so this comes before anything else.
    sprag_engine::supervise_if_asked();
    let task = std::env::args().nth(1).ok_or("give the task as an argument")?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let engine = Engine::open(Environment::from_process())?;
        let answer = run(&engine, task).await;
        engine.shutdown().await;
        println!("{}", answer?);
        Ok(())
    })
}

async fn run(engine: &Engine, task: String) -> Result<String, Box<dyn Error>> {
    let project = engine.open_project(Path::new(".")).await?;
    // By default a session may read its folder, and asks before anything else.
    let session = engine.create_session(&project.id, NewSession { mode: Mode::Build, ..NewSession::default() }).await?;
    let message = session.send(NewMessage::awaited(task)).await?;

    // A subscription is a cursor in the log: from 0 it misses nothing, however late it starts.
    let mut events = session.subscribe(0);
    while let Some(notice) = events.next().await? {
        // The other notices are live: tokens and a command's output, as they come.
        let Notice::Stored(record) = notice else { continue };
        match &record.event {
            Event::PermissionAsked(request) => session.answer(&request.id, decide(request)).await?,
            Event::CallFinished { outcome, .. } => eprintln!("call finished: {:?}", outcome.status),
            Event::TurnFinished { .. } => break,
            _ => {}
        }
    }

    let finished = session.wait(&message).await?;
    match finished.ending {
        Ending::Answered => Ok(finished.answer),
        Ending::Failed(failure) => Err(failure.message.into()),
        ending => Err(format!("the turn ended early: {ending:?}").into()),
    }
}

/// An edit outside the folder, or of the settings, has a second need, and so is refused.
fn decide(request: &Request) -> Decision {
    if request.needs.iter().all(|need| need.permission == "edit") {
        Decision::AllowOnce
    } else {
        Decision::Deny { reason: Some("Only edits inside the project are allowed here.".into()) }
    }
}
