//! `sprag run`

use sprag_engine::core::{Baseline, Mode};
use sprag_engine::{Engine, NewMessage, NewSession};

use crate::args::Run;
use crate::exit::Exit;
use crate::follow::Follower;
use crate::terminal::{self, YELLOW};
use crate::{prompt, session};

pub(crate) async fn run(engine: &Engine, args: Run) -> anyhow::Result<Exit> {
    let text = prompt::gather(args.prompt)?;
    let session = if args.continue_ || args.session.is_some() {
        session::find(engine, args.session, &args.dir).await?
    } else {
        let project = engine.open_project(&args.dir).await?;
        // Chosen before the session is made, so that a missing key leaves no empty session behind.
        let model = Some(engine.choose_model(&project.path, args.model.clone())?);
        engine
            .create_session(&project.id, NewSession { model, baseline: Baseline::Trusting, ..NewSession::default() })
            .await?
    };
    let directory = session.inspect(|session| session.setup.directory.clone()).await?;
    for warning in engine.settings(&directory)?.warnings {
        terminal::note(YELLOW, &format!("warning: {warning}"));
    }
    let follower = Follower::attach(session.clone(), args.follow).await?;
    let mode = Some(if args.plan { Mode::Plan } else { Mode::Build });
    let message =
        session.send(NewMessage { id: args.message_id, mode, model: args.model, ..NewMessage::awaited(text) }).await?;
    follower.follow(&message).await
}
