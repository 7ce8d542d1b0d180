//! What each tool tells the model.

use serde_json::json;

use crate::model::{bash, call, edit, read, write};
use crate::world::World;

#[tokio::test]
async fn read_numbers_pages_and_lists() {
    let world = World::new().await;
    world.put("a.txt", "\u{feff}one\r\ntwo\r\nthree");
    world.put("dir/empty", "");
    let page = |offset, limit| call("read", json!({"filePath": "a.txt", "offset": offset, "limit": limit}));
    let results = world.play([read("a.txt"), page(2, 1), page(9, 1), read("dir"), read("dir/empty")]).await;
    assert_eq!(
        results,
        [
            "1: one\n2: two\n3: three\n",
            "2: two\n(There is more: 3 lines in all. Continue with offset 3.)",
            "offset 9 is past the end: the file has 3 lines.",
            "1: empty\n",
            "(The file is empty.)",
        ]
    );
}

#[tokio::test]
async fn a_notebook_is_read_as_cells() {
    let world = World::new().await;
    let outputs = json!([
        {"text": ["1\n"]},
        {"data": {"image/png": "iVBOR", "text/plain": ["<Figure>"]}},
        {"ename": "KeyError", "evalue": "'a'"},
    ]);
    let code = json!({"cell_type": "code", "source": ["x = 1\n", "print(x)"], "outputs": outputs});
    world.put("a.ipynb", json!({"cells": [{"cell_type": "markdown", "source": "# Title"}, code]}).to_string());
    world.put("b.ipynb", "<<<<<<< ours");
    let results = world.play([read("a.ipynb"), read("b.ipynb")]).await;
    let cells = "1: [cell 1, markdown]\n2: # Title\n3: [cell 2, code]\n4: x = 1\n5: print(x)\n6: [output]\n7: 1\n\
                 8: [output]\n9: [image/png, not shown]\n10: <Figure>\n11: [output]\n12: KeyError: 'a'\n";
    assert!(results[0].starts_with(cells) && results[1] == "1: <<<<<<< ours\n", "{results:?}");
}

#[tokio::test]
async fn grep_shows_the_lines_around_a_match_or_only_the_files() {
    let world = World::new().await;
    world.put("a", "1\nhit\n3\n4\n5\nhit\nhit\n8\n9\n");
    world.put("b", "hit\n");
    world.put("c", format!("{}wide\n", format!("{}\n", "x".repeat(400)).repeat(40)).repeat(100));
    let steps = [("hit", "context", json!(1)), ("hit", "filesOnly", json!(true)), ("wide", "context", json!(999))];
    let results =
        world.play(steps.map(|(pattern, key, value)| call("grep", json!({"pattern": pattern, key: value})))).await;
    assert_eq!(results[..2], ["a:\n1- 1\n2: hit\n3- 3\n5- 5\n6: hit\n7: hit\n8- 8\nb:1: hit", "a\nb"]);
    assert!(results[2].len() < 70_000 && results[2].contains("(3 of 100 shown."), "{:.300}", results[2]);
}

#[tokio::test]
async fn grep_names_a_file_once_and_indents_only_with_context() {
    let world = World::new().await;
    world.put("a", "  hit one\n\thit two\n");
    world.put("b", "  hit three\n");
    let results = world.play([0, 1].map(|lines| call("grep", json!({"pattern": "hit", "context": lines})))).await;
    assert_eq!(results[0], "a:\n1: hit one\n2: hit two\nb:1: hit three");
    assert_eq!(results[1], "a:\n1:   hit one\n2: \thit two\nb:1:   hit three");
}

#[tokio::test]
async fn repeated_lines_are_folded_for_a_build_but_not_for_a_file() {
    let world = World::new().await;
    let stack: String = (0..9).map(|depth| format!("  at frame {depth} of the runner\n")).collect();
    let log = format!("one failed\n{stack}two failed\n{stack}");
    world.put("log", &log);
    world.put("Makefile", "test:\n\t@cat log\n");
    let results = world.play([bash("make test"), bash("cat log"), bash("cat log && make test")]).await;
    let second = "two failed\n  at frame 0 of the runner\n[7 lines as above]\n  at frame 8 of the runner\n";
    let outputs = [format!("one failed\n{stack}{second}"), log.clone(), log.repeat(2)];
    assert_eq!(results, outputs.map(|output| output + "[Exit code 0]"));
}

#[tokio::test]
async fn a_failed_edit_shows_the_nearest_lines_of_a_file_that_may_be_read() {
    let world = World::new().await;
    world.put("a.py", "import os\n\ndef total(items):\n    return sum(item.price for item in items)\n");
    world.put(".env", "GREETING=hello there\n");
    let steps = [
        edit("a.py", "def total(items):\n    return 0", "x"),
        edit("a.py", "return sum(item.cost for item in items)", "x"),
        edit("a.py", "zzz qqq", "x"),
        edit(".env", "GREETING=hello where", "x"),
    ];
    let results = world.play(steps).await;
    let nearest: Vec<_> = results.iter().map(|it| it.split_once("match is:\n").map(|(_, lines)| lines)).collect();
    let line = "4:     return sum(item.price for item in items)";
    assert_eq!(nearest, [Some(&*format!("3: def total(items):\n{line}")), Some(line), None, None], "{results:?}");
}

#[tokio::test]
async fn odd_files_neither_hang_nor_flood() {
    let world = World::new().await;
    world.put("min.js", "x".repeat(10_000_000));
    world.put("lines", "some line of text\n".repeat(100_000));
    world.put("blob", [0, 1, 2, b'x', b'x']);
    let grep = |pattern| call("grep", json!({"pattern": pattern}));
    let results = world
        .play([
            bash("mkfifo pipe"),
            read("pipe"),
            read("blob"),
            read("min.js"),
            read("lines"),
            grep("xx"),
            grep("line"),
        ])
        .await;
    assert!(results[2].contains("binary") && results[3].contains("line cut"), "{:?}", &results[..3]);
    assert!(results[6].contains("100 of 100000 shown"));
    assert!(results.iter().all(|result| result.len() < 60_000));
}

#[tokio::test]
async fn searches_are_sorted_and_leave_ignored_files_out() {
    let world = World::new().await;
    for name in ["src/b.rs", "src/deep/a.rs", "a.txt", "target/c.rs", ".hidden/d.rs"] {
        world.put(name, "first\r\nneedle\r\n");
    }
    world.put(".gitignore", "target\n");
    let glob = |pattern| call("glob", json!({"pattern": pattern}));
    let grep = |pattern, include| call("grep", json!({"pattern": pattern, "include": include, "path": ""}));
    let results =
        world.play([glob("*.rs"), glob("src/*.rs"), glob("HEAD"), grep("^needle$", "*.{txt,md}"), grep("(", "")]).await;
    assert_eq!(
        results[..4],
        [
            ".hidden/d.rs\nsrc/b.rs\nsrc/deep/a.rs",
            "src/b.rs",
            "Nothing found.\n(Ignored, searched only if given as the path: target)",
            "a.txt:2: needle"
        ]
    );
    assert!(results[4].contains("Correct the pattern"), "{}", results[4]);
}

#[tokio::test]
async fn a_malformed_call_goes_back_as_an_error_that_says_what_to_do() {
    let world = World::new().await;
    let cases = [
        (call("read", json!(r#"{"filePath": "READ"#)), "cut short"),
        (call("teleport", json!({})), "The tools are: read"),
        (call("read", json!("")), "missing field `filePath`"),
        (call("bash", json!({"command": "touch x", "timeout": "soon"})), "timeout: invalid type"),
        (call("bash", json!({"command": "touch x", "workdir": "nowhere"})), "does not exist"),
        (call("grep", json!({"pattern": "a".repeat(5000)})), "shorter"),
        (call("apply_patch", json!({"patchText": "--- a\n+++ b"})), "Begin Patch"),
    ];
    let results = world.play(cases.iter().map(|(step, _)| step.clone())).await;
    for (result, (_, wanted)) in results.iter().zip(cases) {
        assert!(result.contains(wanted), "{result}");
    }
}

#[tokio::test]
async fn edits_of_one_step_build_on_each_other() {
    let world = World::new().await;
    world.play([write("a", "one\ntwo\n").and(edit("a", "one", "1")).and(edit("a", "two", "2"))]).await;
    assert_eq!(world.file("a").unwrap(), "1\n2\n");
}

#[tokio::test]
async fn write_refuses_to_replace_a_change_that_the_model_has_not_seen() {
    let world = World::new().await;
    world.play([read("README.md")]).await;
    world.put("README.md", "mine\n");
    world.sprag(&["run", "-c", &world.model.script([write("README.md", "blind\n")])]).await;
    assert_eq!(world.file("README.md").unwrap(), "mine\n");
    world.sprag(&["run", "-c", &world.model.script([read("README.md"), write("README.md", "informed\n")])]).await;
    assert_eq!(world.file("README.md").unwrap(), "informed\n");
}

#[tokio::test]
async fn a_command_reports_how_it_ended() {
    let world = World::new().await;
    let slow = call("bash", json!({"command": "echo begun; sleep 300", "timeout": 1000}));
    let results = world.play([bash("echo out; echo err >&2; exit 3"), bash("cat"), slow]).await;
    assert_eq!(results[..2], ["out\nerr\n[Exit code 3]", "[Exit code 0]"]);
    assert!(results[2].contains("Timed out after 1000 ms"), "{}", results[2]);
}

#[tokio::test]
async fn long_output_keeps_head_and_tail_and_the_model_can_read_the_rest() {
    let world = World::new().await;
    let result = world.play([bash("seq 100000")]).await.remove(0);
    assert!(result.starts_with("1\n2\n") && result.contains("\n100000\n") && result.len() < 50_000);
    let middle = call("read", json!({"filePath": result.rsplit(' ').next().unwrap(), "offset": 50_000, "limit": 1}));
    world.sprag(&["run", "-c", &world.model.script([middle])]).await;
    assert!(world.model.results()[1].starts_with("50000: 50000\n"), "{}", world.model.results()[1]);
}

#[tokio::test]
async fn what_a_command_draws_is_folded_and_a_secret_in_colours_stays_hidden() {
    let world = World::new().await;
    world.put(".env", "API_TOKEN=f81d4fae7dec11d0a765\n");
    let bar = r"for n in $(seq 9000); do printf '\r\033[K\033[32mgot %d\033[0m' $n; done; printf '\na\r\nb\r\n'";
    let coloured = "grep --color=always 7dec .env";
    let results = world.play([bash(bar), bash(coloured), bash(&format!("seq 9999; {coloured}; seq 9999"))]).await;
    assert_eq!(results[..2], ["got 9000\na\r\nb\r\n[Exit code 0]", "API_TOKEN=[secret hidden]\n[Exit code 0]"]);
    let artifact = std::fs::read_to_string(results[2].rsplit(' ').next().unwrap()).unwrap();
    assert!(artifact.contains("9999\nAPI_TOKEN=[secret hidden]\n1\n"));
}
