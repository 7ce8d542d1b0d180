//! Tells the jobs whose input is code in another language than the shell's.

use sprag_core::{Need, Spelling, Subject};

/// Without a version at the end.
const INTERPRETERS: &str = "bc bun clojure deno duckdb erl gdb ghci iex ipython irb jshell julia lldb lua luajit mariadb \
                            mongosh mysql node ocaml perl php psql pypy python R redis-cli ruby scala sqlite swift";
/// Commands that only prepare for the next one, or that the reader has looked into.
const PREPARATIONS: [&str; 6] = ["cd", "source", ".", "export", "env", "exec"];
/// These run a program in a project's environment.
const LAUNCHERS: [&str; 5] = ["uv run ", "poetry run ", "pipenv run ", "pdm run ", "bundle exec "];

/// Changes the `needs` of text that is typed into `command`, if that plainly runs an interpreter.
///
/// To a shell, `6*7` or `print(x)` might be any command, so a deny rule would ask about it. An interpreter is judged
/// as if it were given the text in a here-string, which the model could as well do. Text that spells out a command is
/// still judged as that command.
pub fn judge_as_input(command: &str, needs: &mut [Need]) {
    let commands = sprag_shell::need_of(command).subjects;
    let Some((last, before)) = commands.split_last() else { return };
    if !is_interpreter(program_of(last)) || !before.iter().all(|it| PREPARATIONS.contains(&program_of(it))) {
        return;
    }
    let typed = needs.iter_mut().filter(|need| need.permission == "bash").flat_map(|need| &mut need.subjects);
    for subject in typed.filter(|subject| is_opaque(subject)) {
        let text = &subject.spelling.text;
        let spelling = Spelling::exact(format!("{} <<< {text}", last.spelling.text));
        *subject = Subject { spelling, aliases: vec![Spelling::exact(text)] };
    }
}

fn is_opaque(subject: &Subject) -> bool {
    subject.spelling.stem.as_deref() == Some("")
}

/// Without its folder. Empty if it is not known.
fn program_of(command: &Subject) -> &str {
    let text = if is_opaque(command) { "" } else { &command.aliases.last().unwrap_or(&command.spelling).text };
    let text = LAUNCHERS.iter().find_map(|launcher| text.strip_prefix(launcher)).unwrap_or(text);
    text.split(' ').next().unwrap_or_default()
}

fn is_interpreter(program: &str) -> bool {
    let name = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.split(' ').any(|known| known == name)
}

#[cfg(test)]
mod tests {
    use sprag_core::{Action, Baseline, Mode, Policy, Rule, ToolKind, Verdict};

    use super::*;

    fn action(rules: &[(&str, Action)], command: &str, text: &str) -> Action {
        let rules = rules.iter().map(|(pattern, action)| Rule::new("bash", *pattern, *action));
        let mut needs = sprag_shell::needs_of(text);
        judge_as_input(command, &mut needs);
        match Policy::new(Mode::Build, Baseline::Trusting, rules).judge(ToolKind::Execute, &needs, &[]) {
            Verdict::Allow => Action::Allow,
            Verdict::Ask(_) => Action::Ask,
            Verdict::Deny(_) => Action::Deny,
        }
    }

    #[test]
    fn code_passes_a_deny_rule_only_on_its_way_to_an_interpreter() {
        for (command, text, expected) in [
            ("python3", "6*7", Action::Allow),
            ("cd app && X=1 .venv/bin/python3.12 -i", "print([x for x in range(3)])", Action::Allow),
            ("source .venv/bin/activate; uv run ipython", "for x in y:\n  f(x)", Action::Allow),
            ("sqlite3 app.db", "select count(*) from t;", Action::Allow),
            ("python3", "rm -rf x", Action::Deny),
            ("./repl.sh", "6*7", Action::Ask),
            ("python3; sh", "$X -rf x", Action::Ask),
            ("./repl.sh; python3", "$X -rf x", Action::Ask),
            ("ssh host python3", "6*7", Action::Ask),
        ] {
            assert_eq!(action(&[("rm *", Action::Deny)], command, text), expected, "{text} into {command}");
        }
    }

    #[test]
    fn leave_to_start_an_interpreter_is_no_leave_to_give_it_code() {
        assert_eq!(action(&[("*", Action::Ask), ("python3", Action::Allow)], "python3", "f(1)"), Action::Ask);
        assert_eq!(action(&[("*", Action::Ask), ("python3 *", Action::Allow)], "python3", "f(1)"), Action::Allow);
    }
}
