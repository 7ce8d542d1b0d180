//! `sprag task`: adding, running and steering tasks, and what becomes of their work.

use serde_json::{Value, json};

use crate::model::{Fault, bash, call, messages, say, write};
use crate::world::{API_KEY, World, until};

fn one_at_a_time(world: &mut World) {
    world.settings["tasks"] = json!({"max_running": 1});
}

#[tokio::test]
async fn a_result_is_a_commit_on_its_branch_and_nothing_else_changes() {
    let world = World::new().await;
    world.put("README.md", "mine\n");
    world.git(&["stash", "-q"]);
    world.put("draft", "mine\n");
    let script = "git branch other; git stash clear; git tag v1; git config user.name Mallory; echo new > file";
    world.model.on("add a file", [bash(script), say("The file says new. Fixes #4.")]);
    let added = world.task_exits(0, &["add", "add a file to the project"]).await;
    assert!(added.stdout == "add-file-project\n" && added.stderr.contains("uncommitted changes"), "{added:?}");
    world.tasks(&["wait"]).await;

    let message = "Add a file to the project\n\nThe file says new. Fixes issue 4.\n\nSprag-Task: add-file-project";
    assert_eq!(world.git(&["log", "--format=%B", "main..task/add-file-project"]).trim(), message);
    assert_eq!(world.git(&["ls-tree", "--name-only", "task/add-file-project"]), "README.md\nfile\n");
    let refs = world.git(&["for-each-ref", "--format=%(refname)"]);
    assert_eq!(refs, "refs/heads/main\nrefs/heads/task/add-file-project\nrefs/stash\n");
    assert_eq!(world.git(&["status", "--short"]), "?? draft\n");
    assert!(world.tasks(&["diff", "add-file-project"]).await.contains("+new"));
    let size = json!({"files": 1, "added_lines": 1, "removed_lines": 0});
    assert_eq!(world.task_details("add-file-project").await["size"], size);
}

#[tokio::test]
async fn the_agents_own_commits_are_kept_but_no_secret_or_copy_is_committed() {
    let mut world = World::new().await;
    world.settings["checkout"] = json!({"copy": ["local.conf"]});
    world.put(".gitignore", "local.conf\n.env\n");
    world.commit();
    world.put("local.conf", "private\n");
    world.put(".env", "DB_PASSWORD=hunter2hunter2\n");
    let dotenv = world.repo.join(".env").display().to_string();
    let script = format!(
        "echo 1 > a; cp {dotenv} leak; git add -A; git add -f local.conf; git commit -qm First
         git checkout -qb elsewhere; echo 2 > b; git add b; git commit -qm Second; echo 3 > c"
    );
    world.finish_task("t", &[], &script).await;
    assert_eq!(world.git(&["log", "--format=%s", "main..task/t"]), "[task 0]\nSecond\nFirst\n");
    assert_eq!(world.git(&["log", "--format=", "--name-only", "main..task/t"]), "c\nb\na\n");
    assert!(world.task_details("t").await["warning"].as_str().unwrap().contains("leak"));

    world
        .tasks(&["send", "t", &world.model.script([bash("git status --short > seen; git log -1 --format=%s >> seen")])])
        .await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("t", "seen"), "?? leak\n?? seen\n[task 0]\n");
    assert_eq!(world.git(&["rev-list", "--count", "main..task/t"]), "4\n");
}

#[tokio::test]
async fn a_secret_in_a_tracked_file_keeps_the_task_from_being_done_until_it_is_taken_out() {
    let world = World::new().await;
    world.put("../home/.bashrc", "export DB_PASSWORD=hunter2hunter2\n");
    let script = "grep PASSWORD ~/.bashrc >> README.md; echo 1 > a; git add -A; git commit -qm First";
    world.add_task("t", &[], [bash(script)]).await;
    world.task_exits(1, &["wait"]).await;
    assert!(world.task_details("t").await["error"].as_str().unwrap().contains("README.md hold a secret"));

    world.tasks(&["send", "t", &world.model.script([bash("echo plain > README.md")])]).await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("t", "README.md") + &world.result_of("t", "a"), "plain\n1\n");
    assert!(!world.git(&["log", "--patch", "task/t"]).contains("hunter2"));
}

#[tokio::test]
async fn an_id_is_a_plain_name_and_an_idempotency_key() {
    let world = World::new().await;
    for id in ["../x", "a/b", "-f", "a b", "x.lock", "a..b", ""] {
        assert!(world.task_exits(2, &["add", &format!("--id={id}"), "go"]).await.stderr.contains("plain name"));
    }
    let prompt = world.model.script([bash("echo x >> log")]);
    let add = ["add", "--id", "once", &prompt];
    tokio::join!(world.tasks(&add), world.tasks(&add), world.tasks(&add));
    world.tasks(&["wait"]).await;
    world.tasks(&add).await;
    assert_eq!((world.task_states().await, world.result_of("once", "log")), ("once done".into(), "x\n".into()));
    world.task_exits(2, &["add", "--id", "once", "something else"]).await;
    world.git(&["branch", "task/mine"]);
    assert!(world.task_exits(2, &["add", "--id", "mine", "go"]).await.stderr.contains("task/mine"));
}

#[tokio::test]
async fn a_file_adds_all_of_its_tasks_or_none() {
    let world = World::new().await;
    let good = r#"{"id": "a", "prompt": "one", "max-steps": 5}"#;
    for (bad, complaint) in [
        (r#"{"prompt": "two" "#, "tasks.jsonl:3:"),
        (r#"{"prompt": "two", "verfy": "x"}"#, "line 3: there is no key"),
        (r#"{"prompt": "two", "max_cost": "much"}"#, "line 3: max_cost"),
        (r#"{"prompt": "two", "after": "z"}"#, "line 3: there is no task z"),
        (r#"{"prompt": "two", "id": "a"}"#, "line 3: the id a is used twice"),
        (r#"{"prompt": "two", "agent": "nobody"}"#, "line 3: there is no agent"),
        (r#"{"id": "b"}"#, "line 3: the task has no prompt"),
    ] {
        world.put("../tasks.jsonl", format!("{good}\n\n{bad}\n"));
        let refused = world.task_exits(2, &["add", "--file", "../tasks.jsonl"]).await;
        assert!(refused.stderr.contains(complaint) && world.task_states().await.is_empty(), "{refused:?}");
    }
    world.put(
        "../tasks.jsonl",
        format!("\u{feff}// The first.\r\n{good},\r\n{{\"prompt\": \"two\", \"after\": \"a\",}}\r\n"),
    );
    assert_eq!(world.tasks(&["add", "--file", "../tasks.jsonl", "--verify", "true"]).await, "a\ntwo\n");
    world.tasks(&["wait"]).await;
    assert_eq!(world.task_details("two").await["check"], "passed");
}

#[tokio::test]
async fn tasks_run_in_order_with_the_variables_that_they_were_added_with() {
    let mut world = World::new().await;
    one_at_a_time(&mut world);
    world.add_task("a", &[], [bash(&world.held("a"))]).await;
    let order = world.root.join("order").display().to_string();
    for id in ["b", "c", "d"] {
        world.env.push(("FLAVOUR", id.into()));
        world.add_task(id, &[], [bash(&format!("echo $FLAVOUR >> {order}"))]).await;
    }
    world.until_held("a").await;
    assert_eq!(world.task_states().await, "a running, b queued, c queued, d queued");
    world.release("a");
    // Nobody looks, and the workers start each other.
    until("all have run", async || world.file("../order").filter(|order| order == "b\nc\nd\n")).await;
    world.tasks(&["wait"]).await;
    let stored = std::process::Command::new("grep").args(["-rl", API_KEY]).arg(world.root.join("home")).output();
    assert_eq!(String::from_utf8_lossy(&stored.unwrap().stdout), "");
}

#[tokio::test]
async fn a_task_starts_from_the_one_before_and_not_at_all_if_that_fails() {
    let world = World::new().await;
    world.add_task("a", &["--verify", "test -f a", "--max-corrections", "0"], [bash("echo partial > notes")]).await;
    world.add_task("b", &["--after", "a"], [bash("cat a notes > b")]).await;
    world.task_exits(1, &["wait"]).await;
    assert_eq!(world.task_states().await, "a failed, b failed");
    assert!(
        world.tasks(&["diff", "a"]).await.contains("+partial") && world.git(&["branch", "-l", "task/*"]).is_empty()
    );
    assert!(world.task_exits(1, &["remove", "a"]).await.stderr.contains("--force"));

    world.tasks(&["send", "a", &world.model.script([bash("echo a > a")])]).await;
    world.tasks(&["resume", "b"]).await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("b", "b"), "a\npartial\n");
    assert_eq!(world.task_details("a").await["check"], "passed");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_request_or_a_question_parks_a_task_without_a_process_or_a_slot() {
    let mut world = World::new().await;
    one_at_a_time(&mut world);
    world.settings["permission"] = json!({"bash": "ask"});
    let question =
        call("question", json!({"questions": [{"question": "Which colour?", "header": "Colour", "options": []}]}));
    let inner = world.model.script([bash("echo inner > inner")]);
    let delegate = call("task", json!({"description": "d", "prompt": inner, "subagent_type": "general"}));
    world.add_task("asks", &[], [bash("echo x > log"), question, delegate]).await;
    world.add_task("after", &["--after", "asks"], []).await;
    world.add_task("other", &[], [write("other", "x")]).await;
    world.task_exits(3, &["wait"]).await;
    assert_eq!(world.task_states().await, "asks waiting, after queued, other done");
    until("no process is left", async || world.processes("").is_empty().then_some(())).await;

    world.task_exits(2, &["answer", "asks", "perhaps"]).await;
    for (shown, answer) in [("echo x > log", "allow"), ("Which colour?", "teal"), ("echo inner", "allow")] {
        world.task_exits(3, &["wait", "asks"]).await;
        assert!(world.tasks(&["show", "asks"]).await.contains(shown));
        world.tasks(&["answer", "asks", answer]).await;
    }
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("after", "log") + &world.result_of("after", "inner"), "x\ninner\n");
    assert!(world.model.requests().iter().any(|request| request.to_string().contains("answer: teal")));
    world.task_exits(1, &["answer", "asks", "allow"]).await;
}

#[tokio::test]
async fn auto_approves_what_stays_inside_and_parks_for_the_rest() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": "ask"});
    world.add_task("t", &["--auto"], [bash("echo x > log"), write("/etc/sprag-never", "x")]).await;
    world.task_exits(3, &["wait"]).await;
    assert!(world.tasks(&["diff", "t"]).await.contains("+x"));
    world.tasks(&["answer", "t", "deny", "stay", "inside"]).await;
    world.tasks(&["wait"]).await;
    assert!(world.model.results()[1].contains("stay inside"));
}

#[tokio::test]
async fn a_message_steers_a_running_task_and_keeps_its_check() {
    let world = World::new().await;
    let flags = ["--verify", "test -f wanted", "--require-change"];
    world.add_task("t", &flags, [bash(&world.held("t")), bash("touch unwanted")]).await;
    world.until_held("t").await;
    world.tasks(&["send", "t", &world.model.script([bash("touch wanted")])]).await;
    world.release("t");
    world.tasks(&["wait"]).await;
    assert_eq!(world.git(&["ls-tree", "--name-only", "task/t"]), "README.md\nwanted\n");
    assert_eq!(world.task_details("t").await["check"], "passed");
}

#[tokio::test]
async fn cancelling_tasks_that_have_not_begun_starts_no_worker_for_them() {
    let world = World::new().await;
    world.add_task("first", &[], [bash(&world.held("first"))]).await;
    world.add_task("later", &["--after", "first"], []).await;
    world.tasks(&["cancel", "first", "later"]).await;
    assert_eq!(world.task_states().await, "first cancelled, later cancelled");
    let session = world.task_details("later").await["session_id"].as_str().unwrap().to_owned();
    assert!(!world.sprag(&["session", "export", &session]).await.stdout.contains("worker_started"));
}

#[tokio::test]
async fn a_cancel_ends_commands_and_a_message_takes_the_task_up_again() {
    let mut world = World::new().await;
    one_at_a_time(&mut world);
    world.add_task("running", &[], [bash(&format!("touch kept; {}", world.held("running")))]).await;
    world.add_task("queued", &[], [bash("touch first")]).await;
    world.until_held("running").await;
    world.tasks(&["cancel", "running", "queued"]).await;
    assert_eq!(world.task_states().await, "running cancelled, queued cancelled");
    world.wait_for_death("../running.started").await;
    world.tasks(&["send", "running", "finish"]).await;
    world.tasks(&["send", "queued", "go on"]).await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("running", "kept") + &world.result_of("queued", "first"), "");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_dead_worker_is_replaced_and_nothing_runs_twice() {
    let mut world = World::new().await;
    world.settings["checkout"] = json!({"prepare": world.held("prepare")});
    let steps = [bash(&format!("echo x >> log; {}", world.held("t"))), bash("echo y >> log").after(Fault::Hang)];
    world.add_task("t", &[], steps).await;
    for name in ["prepare", "t"] {
        world.until_held(name).await;
        world.kill_processes("task work").await;
        world.release(name);
        world.tasks(&["list"]).await;
    }
    until("the second request", async || (world.model.open_streams() == 1).then_some(())).await;
    world.kill_processes("").await;

    // A process without the key leaves it for one that has it.
    let key = world.env.pop().unwrap();
    assert!(world.task_exits(3, &["wait"]).await.stdout.contains("waiting"));
    world.env.push(key);
    let _server = world.serve().await;
    until("it is done", async || (world.git(&["log", "main..task/t"]).contains("Sprag-Task")).then_some(())).await;
    assert_eq!(world.result_of("t", "log"), "x\ny\n");
    assert_eq!(world.file("../prepare.started").unwrap().lines().count(), 1);
}

#[tokio::test]
async fn a_failed_preparation_is_shown_and_can_be_resumed() {
    let mut world = World::new().await;
    let flag = world.root.join("mended").display().to_string();
    world.settings["checkout"] = json!({"prepare": format!("cat {flag} > generated")});
    world.add_task("t", &[], [bash("cp generated copy")]).await;
    world.task_exits(1, &["wait"]).await;
    assert!(world.tasks(&["show", "t"]).await.contains("No such file") && world.model.requests().is_empty());
    world.put("../mended", "made\n");
    world.tasks(&["resume", "t"]).await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.git(&["ls-tree", "--name-only", "task/t"]), "README.md\ncopy\n");
}

#[tokio::test]
async fn a_batch_shares_its_budget() {
    let mut world = World::new().await;
    one_at_a_time(&mut world);
    world.finish_task("sample", &[], "true").await;
    let tokens = world.task_details("sample").await["tokens"].as_u64().unwrap();
    let line = |id: &str| json!({"id": id, "prompt": world.model.script([bash("true")])}).to_string() + "\n";
    world.put("../tasks.jsonl", ["a", "b", "c"].map(line).concat());
    world.tasks(&["add", "--file", "../tasks.jsonl", "--batch-max-tokens", &(tokens + 1).to_string()]).await;
    world.task_exits(1, &["wait"]).await;
    assert_eq!(world.task_states().await, "sample done, a done, b failed, c failed");
    let c = world.task_details("c").await;
    assert!(c["tokens"] == 0 && c["error"].as_str().unwrap().contains("batch"), "{c}");
}

#[tokio::test]
async fn a_task_takes_a_schema_an_attachment_a_folder_and_the_users_uncommitted_rules() {
    let world = World::new().await;
    world.put("sub/file", "inner\n");
    world.commit();
    world.put("opencode.json", r#"{"permission": {"bash": {"rm *": "deny"}}}"#);
    world.put("../schema.json", r#"{"type": "object", "required": ["n"]}"#);
    world.put("../notes.txt", "attached words");
    let steps = [
        bash("rm file"),
        bash("cat file ../README.md > both; git log --oneline >&2"),
        call("StructuredOutput", json!({"n": 1})),
    ];
    world.add_task("t", &["--dir", "sub", "--schema", "../schema.json", "-f", "../notes.txt"], steps).await;
    world.tasks(&["wait"]).await;
    assert_eq!(world.result_of("t", "sub/both"), "inner\nhello\n");
    assert_eq!(world.task_details("t").await["structured"], json!({"n": 1}));
    let request: Value = world.model.requests().remove(0);
    assert!(messages(&request)[1].to_string().contains("attached words"));
    assert!(world.model.results()[1].contains("add files"));
}

#[tokio::test]
async fn removing_keeps_unlanded_work_unless_it_is_forced() {
    let world = World::new().await;
    world.finish_task("t", &[], "echo x > file").await;
    world.add_task("running", &[], [bash(&world.held("running"))]).await;
    world.until_held("running").await;
    let checkout = world.task_path("t").await;
    world.task_exits(1, &["remove", "t", "running"]).await;
    assert_eq!(world.result_of("t", "file"), "x\n");
    world.tasks(&["remove", "--force", "t", "running"]).await;
    world.wait_for_death("../running.started").await;
    assert!(world.task_states().await.is_empty() && !checkout.exists());
    assert_eq!(world.git(&["branch", "--format=%(refname:short)"]), "main\n");

    world.finish_task("t", &[], "echo y > file").await;
    world.git(&["cherry-pick", "task/t"]);
    world.tasks(&["remove", "t"]).await;
}
