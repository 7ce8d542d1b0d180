//! Answers permission requests: by flag, by asking on the terminal, or by refusing when nobody is there.

use std::io::{self, IsTerminal};

use sprag_engine::core::{CallState, MessageId, Request, Session};
use sprag_engine::{Decision, Error, SessionHandle, title_of};

use crate::terminal::{self, BOLD, DIM, PLAIN, YELLOW};

/// Answers a turn's requests until none is left.
pub(crate) async fn answer_pending(session: &SessionHandle, message: &MessageId, auto: bool) -> anyhow::Result<()> {
    while let Some((title, request)) = session.inspect(|session| first_pending(session, message)).await? {
        let decision = if auto {
            Decision::AllowOnce
        } else if io::stdin().is_terminal() && io::stderr().is_terminal() {
            let request = request.clone();
            tokio::task::spawn_blocking(move || ask(&title, &request)).await??
        } else {
            let needs: Vec<_> = request.needs.iter().map(|need| &*need.permission).collect();
            let needs = needs.join(" and ");
            terminal::note(
                YELLOW,
                &format!("Refused {title}: no terminal to ask for {needs}. Pass --auto, or add a rule."),
            );
            Decision::Deny { reason: Some("nobody is there to approve it. Do what you can without it.".into()) }
        };
        match session.answer(&request.id, decision).await {
            Err(error @ (Error::Stale(_) | Error::Expired | Error::AlreadyAnswered)) => {
                terminal::note(YELLOW, &error.to_string())
            }
            result => result?,
        }
    }
    Ok(())
}

fn first_pending(session: &Session, message: &MessageId) -> Option<(String, Request)> {
    session.turn(message)?.open_calls().find_map(|call| {
        let CallState::Asking(request) = &call.state else { return None };
        let title = format!("{} {}", call.tool, title_of(&call.tool, &call.arguments).unwrap_or_default());
        Some((title, (**request).clone()))
    })
}

fn ask(title: &str, request: &Request) -> io::Result<Decision> {
    terminal::note(BOLD, &format!("Allow {title}"));
    for need in &request.needs {
        let subjects: Vec<_> = need.subjects.iter().map(|subject| &*subject.spelling.text).collect();
        terminal::note(PLAIN, &format!("  {}: {}", need.permission, subjects.join(", ")));
    }
    if let Some(diff) = &request.diff {
        terminal::diff(diff, usize::MAX);
    }
    let rules: Vec<_> = request.rules().map(|rule| format!("{} {}", rule.permission, rule.pattern)).collect();
    if !rules.is_empty() {
        terminal::note(DIM, &format!("  \"always\" allows, for this session: {}", rules.join(", ")));
    }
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
