//! `--help`, `sprag completions` and `sprag man`.

use crate::world::World;

/// The lines under a heading of the help, up to the next empty one.
fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    help.lines()
        .skip_while(|line| *line != heading)
        .skip(1)
        .take_while(|line| !line.is_empty())
        .map(str::trim)
        .collect()
}

/// The arguments that an example gives to Sprag. What is in quotes counts as one.
fn arguments(example: &str) -> Option<Vec<&str>> {
    let start = example.strip_prefix("sprag").or_else(|| Some(example.split_once("| sprag")?.1));
    let call = start.or_else(|| example.split_once("$(sprag")?.1.split(')').next())?.split(['|', '>']).next()?;
    let pieces = call.split('"').enumerate();
    Some(pieces.flat_map(|(n, it)| if n % 2 == 0 { it.split_whitespace().collect() } else { vec!["x"] }).collect())
}

#[tokio::test]
async fn every_command_has_a_page_and_examples_whose_flags_exist() {
    let world = World::new().await;
    assert_eq!(world.sprag(&["man", "--dir", "pages/man1"]).await.code, 0);
    let (mut commands, mut visited) = (vec![vec!["sprag".to_owned()]], 0);
    while let Some(path) = commands.pop() {
        let words: Vec<_> = path[1..].iter().map(String::as_str).chain(["-h"]).collect();
        let help = world.sprag(&words).await.stdout;
        let examples = section(&help, "Examples:");
        assert!(!examples.is_empty(), "{path:?} has no example");
        for example in examples.into_iter().filter_map(arguments) {
            // Wrong arguments are reported before a `--help` that follows them.
            let options = example.split(|word| *word == "--").next().unwrap();
            let ran = world.sprag(&[options, &["--help"]].concat()).await;
            assert_eq!(ran.code, 0, "{example:?}: {}", ran.stderr);
        }
        let page = world.file(&format!("pages/man1/{}.1", path.join("-"))).unwrap();
        assert!(page.contains(".SH EXAMPLES\n.PP"), "{page}");
        let names = section(&help, "Commands:").into_iter().filter_map(|line| line.split(' ').next());
        commands.extend(names.filter(|name| *name != "help").map(|name| [&path[..], &[name.into()]].concat()));
        visited += 1;
    }
    assert_eq!(std::fs::read_dir(world.repo.join("pages/man1")).unwrap().count(), visited);
    assert_eq!(Some(world.sprag(&["man"]).await.stdout), world.file("pages/man1/sprag.1"));
    assert_eq!(world.sprag(&["run", "--no-such-flag", "--help"]).await.code, 2);
}

#[tokio::test]
async fn bash_completes_a_command_and_a_flag() {
    let world = World::new().await;
    let script = world.sprag(&["completions", "bash"]).await.stdout;
    for (typed, completed) in [("session und", "undo\n"), ("doctor --onl", "--online\n")] {
        let (previous, current) = typed.split_once(' ').unwrap();
        let press_tab = format!("COMP_WORDS=(sprag {typed}); COMP_CWORD=2; _sprag sprag {current} {previous}");
        world.put("complete", format!("{script}\n{press_tab}; echo \"${{COMPREPLY[@]}}\""));
        let output = std::process::Command::new("bash").arg(world.repo.join("complete")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), completed, "{output:?}");
    }
}
