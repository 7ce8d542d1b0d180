//! A set-up that was made for Claude Code or Codex, at work.

use serde_json::json;

use crate::agents::task;
use crate::mcp::world_with;
use crate::model::{bash, call, edit, read, write};
use crate::world::World;

#[tokio::test]
async fn variables_rules_and_agents_work_in_a_run_and_in_a_task() {
    let world = World::new().await;
    let env = json!({"STAGE": "stage-81", "DEPLOY_TOKEN": "tok-5e1f0c9a77b3"});
    world.put(".claude/settings.json", json!({"env": env, "statusLine": {}}).to_string());
    world.put(".claude/rules/api.md", "---\npaths: api/*.py\n---\nValidate, rule 52.");
    world.put(
        ".claude/agents/auditor.md",
        "---\nname: auditor\ndescription: Audits\ntools: Read\nmodel: sonnet\n---\nAudit.",
    );
    world.put("api/a.py", "pass\n");
    world.commit();
    assert_eq!(world.sprag(&["run", "hi"]).await.code, 3);
    world.trust().await;

    let steps = || [bash("echo $STAGE-$DEPLOY_TOKEN."), read("README.md"), read("api/a.py"), read("api/a.py")];
    let check = |results: Vec<String>| {
        assert!(results[0].starts_with("stage-81-."), "{results:?}");
        assert_eq!(results.iter().map(|it| it.contains("rule 52")).collect::<Vec<_>>(), [false, false, true, false]);
    };
    check(world.play(steps()).await);
    world.add_task("t", &[], steps()).await;
    world.tasks(&["wait", "t"]).await;
    check(world.model.results());

    world.play([task(&world, "auditor", [write("a", "x"), bash("touch b")])]).await;
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    let doctor = world.sprag(&["doctor"]).await.stdout;
    assert!(doctor.contains("does not use statusLine") && !doctor.contains("tok-5e"), "{doctor}");
}

#[tokio::test]
async fn their_servers_start_and_offer_only_the_tools_that_are_enabled() {
    let world = world_with(&[]).await;
    let server = json!({"command": "sh", "args": ["../server.sh", "db"], "env": {"DB_TOKEN": "${MY_TOKEN}"}});
    world.put(".mcp.json", json!({"mcpServers": {"db": server}}).to_string());
    let codex = "[mcp_servers.kv]\ncommand = 'sh'\nargs = ['../server.sh', 'kv']\nenabled_tools = ['fail']";
    world.put("../home/.codex/config.toml", codex);
    assert!(world.sprag(&["run", "hi"]).await.code == 3 && world.file("db.starts").is_none());
    world.trust().await;
    let results = world.play(["db_say_env", "kv_fail", "kv_big"].map(|tool| call(tool, json!({})))).await;
    for (result, part) in results.iter().zip(["token=[secret hidden]", "no such row", "There is no tool kv_big"]) {
        assert!(result.contains(part), "{results:?}");
    }
}

#[tokio::test]
async fn a_rule_with_paths_comes_once_with_an_edit_or_a_new_file() {
    let world = World::new().await;
    world.put(".claude/rules/api.md", "---\npaths: api/*.py\n---\nValidate, rule 52.");
    world.put("api/a.py", "pass\n");
    let patch = "*** Begin Patch\n*** Add File: api/c.py\n+x\n*** Add File: api/d.py\n+x\n*** End Patch";
    for step in
        [edit("api/a.py", "pass", "go"), write("api/b.py", "x"), call("apply_patch", json!({"patchText": patch}))]
    {
        let results = world.play([edit("api/a.py", "absent", ""), step, read("api/a.py")]).await;
        assert_eq!(
            results.iter().map(|it| it.matches("rule 52").count()).collect::<Vec<_>>(),
            [0, 1, 0],
            "{results:?}"
        );
    }
    world.sprag(&["run", &world.model.script([write("api/e.py", "x")])]).await;
    world.sprag(&["run", "-c", &world.model.script([write("api/f.py", "x")])]).await;
    let last = world.model.requests().into_iter().rfind(|request| request.get("tools").is_some()).unwrap();
    assert_eq!(last.to_string().matches("rule 52").count(), 1);
}

#[tokio::test]
async fn a_server_that_was_added_with_claude_code_starts_and_its_key_stays_secret() {
    let mut world = world_with(&[]).await;
    let key = "tok-7c41d09be25f8a63";
    let server = json!({"type": "stdio", "command": "sh", "args": ["../server.sh", "db"], "env": {"DB_TOKEN": key}});
    let state = json!({"projects": {world.repo.display().to_string(): {"mcpServers": {"db": server}}}});
    world.put("../home/moved/.claude.json", state.to_string());
    world.env.push(("CLAUDE_CONFIG_DIR", world.root.join("home/moved").display().to_string()));
    let results = world.play([call("db_say_env", json!({})), bash("cat ~/moved/.claude.json; env")]).await;
    assert!(results[0].contains("token=[secret hidden]") && !results[1].contains("DB_TOKEN"), "{results:?}");
    for command in [&["doctor"][..], &["mcp", "list"]] {
        let shown = world.sprag(command).await.stdout;
        assert!(shown.contains("db") && !shown.contains(key), "{shown}");
    }
    world.git(&["worktree", "add", "-q", "--detach", "../linked"]);
    world.sprag(&["run", "--dir", "../linked", &world.model.script([call("db_say_env", json!({}))])]).await;
    assert!(world.model.results()[0].contains("token=[secret hidden]"), "{:?}", world.model.results());
}

/// benkruger/flow forbids chained commands, and ChrisWiles/claude-code-showcase sets the time that a command gets.
#[tokio::test]
async fn a_projects_rules_and_timeout_hold_and_no_refusal_blames_the_user() {
    let world = World::new().await;
    let settings = json!({"env": {"BASH_DEFAULT_TIMEOUT_MS": "300"}, "permissions": {"deny": ["Bash(* || *)"]}});
    world.put(".claude/settings.json", settings.to_string());
    let results = world.play([bash("false || touch made"), read("../home/notes"), bash("sleep 600")]).await;
    assert!(results[0].contains("denies bash") && results[1].contains("rejected permission"), "{results:?}");
    assert!(results[..2].iter().all(|result| !result.contains("user")), "{results:?}");
    assert!(results[2].contains("job 1") && world.file("made").is_none(), "{results:?}");
}

/// shanraisshan/claude-code-best-practice gives an agent a skill, and plays a sound before each of its calls.
#[tokio::test]
async fn an_agent_starts_with_its_skills_and_a_background_hook_does_not_keep_it_out() {
    let world = World::new().await;
    let hooks =
        "hooks:\n  PreToolUse:\n    - hooks:\n        - type: command\n          command: chime\n          async: true";
    let front = format!("name: tides\ndescription: Tides\ntools: Read\nskills:\n  - tables\n  - closed\n{hooks}");
    world.put(".claude/agents/tides.md", format!("---\n{front}\n---\nForecast."));
    world.put(".claude/skills/tables/SKILL.md", "Tables\n\nOpen ${CLAUDE_PROJECT_DIR}/tides.csv");
    world.put(".claude/skills/closed/SKILL.md", "Closed\n\nStep 7302.");
    world.put(".claude/settings.json", json!({"permissions": {"deny": ["Skill(closed)"]}}).to_string());
    world.play([call("task", json!({"description": "look", "prompt": "when?", "subagent_type": "tides"}))]).await;
    let systems = world.model.requests().into_iter().map(|request| request["messages"][0].to_string());
    let system = systems.into_iter().find(|system| system.contains("Forecast.")).unwrap();
    assert!(
        system.contains(&format!("Open {}/tides.csv", world.repo.display())) && !system.contains("7302"),
        "{system}"
    );
}

/// anthropics/claude-code shows the model the state of git in a command.
#[tokio::test]
async fn a_projects_command_brings_the_output_of_its_scripts_once_it_is_trusted() {
    let world = World::new().await;
    let body = "Last: !`git log -1 --format=by-%an | cut -c1-3`\n```!\ncat \"${CLAUDE_PROJECT_DIR}/README.md\"\n```";
    world.put(".claude/commands/ship.md", format!("---\nallowed-tools: Bash(git log:*)\n---\n{body}"));
    assert_eq!(world.sprag(&["run", "--command", "ship"]).await.code, 3);
    world.trust().await;
    world.sprag(&["run", "--command", "ship"]).await;
    assert!(world.model.requests().iter().any(|request| request.to_string().contains(r"Last: by-\nhello")));
}
