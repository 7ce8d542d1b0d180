//! Answers permission requests: by flag, by asking on the terminal, or by refusing when nobody is there.

use std::io::{self, IsTerminal};

use sprag_core::{Ask, AutoApproval, MessageId, Request, Session};
use sprag_engine::{Decision, SessionHandle, title_of};

use crate::terminal::{self, BOLD, DIM, PLAIN, YELLOW};

pub(crate) async fn answer(session: &SessionHandle, mut ask: Ask, auto: bool) -> anyhow::Result<()> {
    ask.hide(&session.mask());
    let (title, id) = (title(&ask), ask.request.id.clone());
    if !session.is_pending(&id).await? {
        return Ok(());
    }
    let approval = if auto { AutoApproval::Anywhere } else { AutoApproval::Nothing };
    let decision = if !auto && io::stdin().is_terminal() && io::stderr().is_terminal() {
        tokio::task::spawn_blocking(move || prompt(&title, &ask.request)).await??
    } else if let Some(objection) = approval.objection_to(&ask.request) {
        terminal::note(YELLOW, &format!("Refused {title}: {}", objection.for_person));
        objection.into()
    } else {
        Decision::AllowOnce
    };
    match session.answer(&id, decision).await {
        Err(error) if error.is_late_answer() => terminal::note(YELLOW, &error.to_string()),
        result => result?,
    }
    Ok(())
}

/// Says what another caller's turn is waiting for, if a new message would have to wait behind it.
pub(crate) fn blocker(session: &Session, own: Option<&MessageId>) -> Option<String> {
    session.current_turn().filter(|turn| turn.is_due() && turn.is_asking() && Some(turn.id()) != own)?;
    let about =
        session.asks().first().map_or("an answer to a question".into(), |ask| format!("permission for {}", title(ask)));
    Some(format!("An earlier turn of {} is waiting for {about}.", session.id))
}

fn title(ask: &Ask) -> String {
    format!("{} {}", ask.tool, title_of(&ask.tool, &ask.arguments).unwrap_or_default())
}

fn prompt(title: &str, request: &Request) -> io::Result<Decision> {
    terminal::note(BOLD, &format!("Allow {title}"));
    for need in &request.needs {
        let subjects: Vec<_> = need.subjects.iter().map(|subject| &*subject.spelling.text).collect();
        terminal::note(PLAIN, &format!("  {}: {}", need.permission, subjects.join(", ")));
    }
    if let Some(diff) = &request.diff {
        terminal::diff(diff, usize::MAX, str::to_owned);
    }
    let rules: Vec<_> = request.rules().map(|rule| format!("{} {}", rule.permission, rule.pattern)).collect();
    if !rules.is_empty() {
        terminal::note(DIM, &format!("  \"always\" allows, for this session: {}", rules.join(", ")));
    }
    tokio::runtime::Handle::current().block_on(crate::output::flush_stderr());
    // What was typed before the question was shown is not an answer to it.
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    terminal::put(YELLOW, "[y]es, [a]lways, [N]o, or say what to do instead: ");
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(match &*line.trim().to_lowercase() {
        "y" | "yes" => Decision::AllowOnce,
        "a" | "always" => Decision::AllowRule,
        "" | "n" | "no" => Decision::Deny { reason: None },
        _ => Decision::Deny { reason: Some(line.trim().into()) },
    })
}
