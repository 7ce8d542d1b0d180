//! Answers permission requests: by flag, by asking on the terminal, or by refusing when nobody is there.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use sprag_core::{Ask, CREDENTIALS, MessageId, Request, RequestId, Session, UNCONFINED};
use sprag_engine::{Decision, Error, SessionHandle, title_of};

use crate::terminal::{self, BOLD, DIM, PLAIN, YELLOW};

/// Answers the requests of these turns and of their subagents, until none is left.
pub(crate) async fn answer_pending(session: &SessionHandle, messages: &[MessageId], auto: bool) -> anyhow::Result<()> {
    let mut answered = HashSet::new();
    // A subagent's request stays listed for a moment after its answer.
    while let Some(asked) = session.inspect(|session| unanswered(session, messages, &answered)).await? {
        answered.insert(asked.request.id.clone());
        let (title, request) = (title(&asked), asked.request);
        let needs_credentials = request.needs.iter().any(|need| need.permission == CREDENTIALS);
        let decision = if auto && !request.might_be_denied && !needs_credentials {
            Decision::AllowOnce
        } else if !auto && io::stdin().is_terminal() && io::stderr().is_terminal() {
            let request = request.clone();
            tokio::task::spawn_blocking(move || ask(&title, &request)).await??
        } else {
            refuse(&title, &request)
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

fn unanswered(session: &Session, messages: &[MessageId], answered: &HashSet<RequestId>) -> Option<Ask> {
    session.current_turn().filter(|turn| messages.contains(turn.id()))?;
    session.asks().into_iter().find(|ask| !answered.contains(&ask.request.id))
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

fn refuse(title: &str, request: &Request) -> Decision {
    let needs: Vec<_> = request.needs.iter().map(|need| &*need.permission).collect();
    let (why, advice) = if needs.contains(&"doom_loop") {
        ("it repeats earlier calls.".into(), "it repeats your earlier calls. Try something else.")
    } else if request.might_be_denied {
        ("a deny rule might cover it.".into(), "a rule might deny it. Write the command out plainly.")
    } else if needs.contains(&CREDENTIALS) {
        let why = "it needs your credentials, which --auto does not give. List the file in sandbox.readable, or the \
                   variable in sandbox.env, in your settings.";
        (why.into(), "only the user can allow their credentials. Do what you can without them.")
    } else if needs.contains(&UNCONFINED) {
        let why = "there is no sandbox here, or the workspace holds your home folder. Pass --auto, or accept that with \
                   \"sandbox\": false in your settings.";
        (why.into(), "the sandbox cannot confine it, and nobody is there to approve it. Do what you can without it.")
    } else {
        let why = format!("no terminal to ask for {}. Pass --auto, or add a rule.", needs.join(" and "));
        (why, "nobody is there to approve it. Do what you can without it.")
    };
    terminal::note(YELLOW, &format!("Refused {title}: {why}"));
    Decision::Deny { reason: Some(advice.into()) }
}

fn ask(title: &str, request: &Request) -> io::Result<Decision> {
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
