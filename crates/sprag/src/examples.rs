//! The examples in `--help` and in the manual pages.

use clap::Command;

pub(crate) const EXIT_CODES: &str =
    "0 done, 1 failed, 2 usage, 3 waiting for a person,\n4 failed and unsafe to run again, 130 cancelled.";

/// What it does, and what to type.
type Example = (&'static str, &'static str);

#[rustfmt::skip]
const EXAMPLES: &[(&str, &[Example])] = &[
    ("sprag", &[
        ("Work in this folder, in the terminal interface", "sprag"),
        ("Continue the latest session there", "sprag -c"),
        ("Do one task, and print the answer", r#"sprag run "make the failing test pass""#),
        ("Take it back", "sprag session undo"),
        ("See it work, with no key", "sprag demo"),
        ("Find out why something does not work", "sprag doctor"),
    ]),
    ("sprag run", &[
        ("Do a task in this folder", r#"sprag run "make the failing test pass""#),
        ("Add piped input to the task", r#"cargo test 2>&1 | sprag run "fix this""#),
        ("Go on in the latest session", r#"sprag run --continue "now add a test for it""#),
        ("Succeed only if the tests pass, for at most $2", r#"sprag run --verify "cargo test" --max-cost 2 "fix the parser""#),
        ("Change nothing, and answer with JSON", r#"sprag run --plan --schema verdict.json "is this branch safe to merge?""#),
    ]),
    ("sprag task add", &[
        ("Hand over a task, and return at once", r#"sprag task add --verify "npm test" "fix the flaky login test""#),
        ("Build on another task's result", r#"sprag task add --id docs --after parser "document the new syntax""#),
        ("Add one for each line, for at most $20 together", r#"sprag task add --file tasks.jsonl --batch-max-cost 20"#),
    ]),
    ("sprag task list", &[("List them for a script", "sprag task list --format json")]),
    ("sprag task wait", &[("Wait for all of them", "sprag task wait")]),
    ("sprag task show", &[("See what a task needs", "sprag task show parser")]),
    ("sprag task watch", &[("Follow it live", "sprag task watch parser")]),
    ("sprag task diff", &[("Read its changes", "sprag task diff parser")]),
    ("sprag task path", &[("Look around in its checkout", r#"cd "$(sprag task path parser)""#)]),
    ("sprag task send", &[("Steer or continue it", r#"sprag task send parser "keep the old syntax too""#)]),
    ("sprag task answer", &[
        ("Allow what it asks for", "sprag task answer parser allow"),
        ("Refuse, and say why", r#"sprag task answer parser deny "use the local mirror""#),
    ]),
    ("sprag task resume", &[("Try again after mending the cause", "sprag task resume parser")]),
    ("sprag task cancel", &[("Stop it", "sprag task cancel parser")]),
    ("sprag task land", &[
        ("Land all that are done", "sprag task land --all"),
        ("Land two, in this order", "sprag task land parser docs"),
    ]),
    ("sprag task pack", &[("Stop it, to go on elsewhere", "sprag task pack parser parser.pack")]),
    ("sprag task unpack", &[("Let it go on in this clone", "sprag task unpack parser.pack")]),
    ("sprag task remove", &[("Throw one away, with its work", "sprag task remove --force parser")]),
    ("sprag cluster init", &[
        ("Set up the servers that the variables name", "sprag cluster init"),
        ("Remove ended tasks after a month", "sprag cluster init --keep-days 30"),
    ]),
    ("sprag cluster status", &[("See the workers and the queues", "sprag cluster status")]),
    ("sprag worker", &[
        ("Run eight tasks at a time", "sprag worker --slots 8"),
        ("Serve and trust one organisation's repositories", "sprag worker --repository 'github.com/acme/*' --trust"),
    ]),
    ("sprag trust", &[
        ("See what this project asks for, and decide", "sprag trust"),
        ("Trust it without being asked", "sprag trust --yes"),
        ("Take the trust back", "sprag trust --revoke"),
    ]),
    ("sprag web", &[
        ("Open the board in a browser", "sprag web"),
        ("Print a link, for a tunnel or another browser", "sprag web --no-open"),
    ]),
    ("sprag serve", &[
        ("Serve on 127.0.0.1:4096", "sprag serve"),
        ("Take any free port, and log each request", "sprag serve --port 0 --print-logs"),
        ("Let a web app on this machine call it", "sprag serve --cors http://localhost:5173"),
    ]),
    ("sprag session list", &[
        ("List this folder's sessions", "sprag session list"),
        ("List the latest ten of all folders, for a script", "sprag session list --all -n 10 --format json"),
    ]),
    ("sprag session show", &[("Read the latest session", "sprag session show")]),
    ("sprag session diff", &[("See what the latest session has changed", "sprag session diff")]),
    ("sprag session export", &[
        ("Save the latest session as a document", "sprag session export --format markdown > session.md"),
    ]),
    ("sprag session import", &[("Bring in a session that Sprag or OpenCode exported", "sprag session import session.json")]),
    ("sprag session undo", &[("Take back the latest turn", "sprag session undo")]),
    ("sprag session redo", &[("Bring back what was undone", "sprag session redo")]),
    ("sprag session resume", &[("Finish a turn that was cut off", "sprag session resume")]),
    ("sprag session compact", &[("Make room in the model's window", "sprag session compact")]),
    ("sprag session cancel", &[("Stop the latest session from another terminal", "sprag session cancel")]),
    ("sprag session delete", &[("Remove a session, by an id from the list", r#"sprag session delete "$id""#)]),
    ("sprag stats", &[
        ("Sum up this folder's sessions", "sprag stats"),
        ("Sum up the last week in all folders", "sprag stats --all --days 7"),
    ]),
    ("sprag gc", &[
        ("See what is kept, and what would go", "sprag gc --dry-run"),
        ("Remove the sessions that have been idle for 30 days", "sprag gc --older-than 30"),
        ("Remove the oldest until the rest fit", "sprag gc --max-size 500MB"),
        ("Rescue the sessions in a damaged database", "sprag gc --salvage"),
    ]),
    ("sprag acp", &[("Give an editor this as its agent's command", "sprag acp")]),
    ("sprag mcp list", &[("See whether each server starts, and what it offers", "sprag mcp list")]),
    ("sprag mcp add", &[
        ("A remote server", "sprag mcp add docs https://example.com/mcp"),
        ("A local one, for all who work on the project", "sprag mcp add db --project --env 'DB_TOKEN={env:DB_TOKEN}' -- db-server --stdio"),
    ]),
    ("sprag mcp remove", &[("Take one out of your own settings", "sprag mcp remove docs")]),
    ("sprag mcp login", &[("Log in with a browser, on this machine or another", "sprag mcp login docs")]),
    ("sprag mcp logout", &[("Delete the stored tokens", "sprag mcp logout docs")]),
    ("sprag auth login", &[
        ("Be guided to a working model", "sprag auth login"),
        ("Type one provider's key", "sprag auth login anthropic"),
        ("Take it from a password manager", "pass openai | sprag auth login openai"),
        ("Use a ChatGPT plan", "sprag auth login chatgpt"),
    ]),
    ("sprag auth list", &[("See where each key comes from", "sprag auth list")]),
    ("sprag auth logout", &[("Forget a key", "sprag auth logout anthropic")]),
    ("sprag models", &[
        ("List the models that you can use", "sprag models"),
        ("Download the latest list, and show one provider's", "sprag models --refresh openrouter"),
    ]),
    ("sprag bridge install", &[
        ("Offer Sprag in OpenCode, in this project", "sprag bridge install"),
        ("The same everywhere, with a model", "sprag bridge install --global --model anthropic/claude-sonnet-5-6"),
    ]),
    ("sprag bridge uninstall", &[("Take it out of this project", "sprag bridge uninstall")]),
    ("sprag gate", &[
        ("Add the remote named sprag", "sprag gate init"),
        ("Check a branch, and then deliver it to origin", "git push sprag topic"),
        ("The same, and fail unless it passes", "git push -o wait -o intent='Retry failed uploads' sprag topic"),
        ("Watch the run live, and decide on its findings", "sprag gate"),
        ("Have one finding fixed", "sprag gate respond fix review-2"),
    ]),
    ("sprag gate init", &[("Gate this repository", "sprag gate init")]),
    ("sprag gate eject", &[("Stop gating this repository", "sprag gate eject")]),
    ("sprag gate status", &[
        ("Show this branch's latest run", "sprag gate status"),
        ("Show one run, for a script", "sprag gate status --run 3 --json"),
    ]),
    ("sprag gate list", &[("List every run", "sprag gate list")]),
    ("sprag gate wait", &[("Wait for another branch's run", "sprag gate wait --branch topic")]),
    ("sprag gate respond approve", &[("Go on in spite of the findings", "sprag gate respond approve")]),
    ("sprag gate respond fix", &[
        ("Have every open finding fixed", "sprag gate respond fix"),
        ("Have one fixed, and say how", r#"sprag gate respond fix review-2 --note "keep the old name""#),
    ]),
    ("sprag gate respond skip", &[("Leave the waiting step out", "sprag gate respond skip")]),
    ("sprag gate respond retry", &[("Run the waiting step again", "sprag gate respond retry")]),
    ("sprag gate respond abort", &[("End a run", "sprag gate respond abort --run 3")]),
    ("sprag gate logs", &[("Read what the tests printed", "sprag gate logs test")]),
    ("sprag gate rerun", &[("Check this branch's latest run again", "sprag gate rerun")]),
    ("sprag gate sync", &[("Bring the gate's fixes to this branch", "sprag gate sync")]),
    ("sprag demo", &[("See tasks survive a crash, and land", "sprag demo")]),
    ("sprag doctor", &[
        ("Check this machine and this folder's settings", "sprag doctor"),
        ("Try the model too, for a script", "sprag doctor --online --format json"),
    ]),
    ("sprag completions", &[
        ("For bash, in ~/.bashrc", r#"eval "$(sprag completions bash)""#),
        ("For zsh, in ~/.zshrc after compinit", r#"eval "$(sprag completions zsh)""#),
        ("For fish, once", "sprag completions fish > ~/.config/fish/completions/sprag.fish"),
    ]),
    ("sprag man", &[
        ("Read the main page", "sprag man | man -l -"),
        ("Install every page", "sprag man --dir ~/.local/share/man/man1"),
    ]),
    ("sprag schema", &[(r#"Save it, and name the file as "$schema" in sprag.json"#, "sprag schema > sprag.schema.json")]),
];

/// `path` is what a user types. A command with no examples of its own has the first of each of its subcommands.
pub(crate) fn of(path: &str) -> Vec<Example> {
    if let Some((_, own)) = EXAMPLES.iter().find(|(command, _)| *command == path) {
        return own.to_vec();
    }
    let is_child = |command: &str| command.rsplit_once(' ').is_some_and(|(parent, _)| parent == path);
    EXAMPLES.iter().filter(|(command, _)| is_child(command)).map(|(_, examples)| examples[0]).collect()
}

pub(crate) fn with_examples(command: Command, path: &str) -> Command {
    let command = command.mut_subcommands(|sub| {
        let path = format!("{path} {}", sub.get_name());
        with_examples(sub, &path)
    });
    let examples: Vec<_> = of(path).iter().map(|(meaning, line)| format!("  # {meaning}\n  {line}")).collect();
    if examples.is_empty() {
        return command;
    }
    let heading = *command.get_styles().get_header();
    let mut help = format!("{heading}Examples:{heading:#}\n{}", examples.join("\n"));
    if matches!(path, "sprag" | "sprag run") {
        help += &format!("\n\n{heading}Exit codes:{heading:#}\n  {}", EXIT_CODES.replace('\n', "\n  "));
    }
    command.after_help(help)
}
