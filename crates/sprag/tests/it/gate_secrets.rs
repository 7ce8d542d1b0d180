//! The gate publishes no secret, and runs nothing that an agent plants in its checkout.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::gated::{FIX, Gated, RESOLVE, REVIEW, done, result, testing};
use crate::model::bash;
use crate::secrets::{PASSWORD, TOKEN, assert_clean, assert_files_clean};

/// Leaves a program in every place from which git would run one. Each notes its run in `$ROOT/ran`.
const PLANT: &str = r#"
    run="$ROOT/planted"; printf '#!/bin/sh\necho "$0 $*" >> "$ROOT/ran"; cat\n' > "$run"; chmod +x "$run"
    plant() {
        mkdir -p .git/hooks .git/info; echo '* filter=x' > .git/info/attributes
        for hook in pre-commit post-commit post-checkout post-index-change reference-transaction; do
            cp "$run" .git/hooks/$hook
        done
        for key in core.fsmonitor filter.x.clean filter.x.smudge gpg.program uploadpack.packObjectsHook; do
            git config $key "$run"
        done
        git config commit.gpgsign true
    }
    for nested in module new; do
        git init -q $nested
        (cd $nested; echo 1 > f; git add f; git -c user.name=a -c user.email=a@b commit -qm f; echo 2 > f; plant)
    done
    echo "exec $run" >> .git/rebase-merge/git-rebase-todo
    plant
"#;

async fn gated(settings: serde_json::Value) -> Gated {
    let mut gated = Gated::new(settings).await;
    gated.world.env.push(("GITHUB_TOKEN", TOKEN.into()));
    gated.put(".git/info/exclude", ".env\n");
    gated.put(".env", format!("DB_PASSWORD={PASSWORD}\nTEST_PASSWORD=fixture-4711\n"));
    std::fs::write(gated.root.join("token"), TOKEN).unwrap();
    gated
}

/// Makes the script the gate's agent, under the name and with the output of Claude Code.
fn use_outside_agent(gated: &mut Gated, script: &str) {
    let answer = json!({"findings": [], "summary": format!("used {TOKEN}")});
    let end =
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "", "structured_output": answer});
    let program = gated.root.join("bin/claude");
    let is_fixer = format!("grep -q -e '{FIX}' -e '{RESOLVE}'");
    gated.put(&program, format!("#!/bin/bash\nif {is_fixer}; then (\n{script}\n) >&2; fi\necho '{end}'\n"));
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    gated.world.env.push(("PATH", format!("{}/bin:{}", gated.root.display(), std::env::var("PATH").unwrap())));
}

fn outside(test: &str) -> serde_json::Value {
    json!({"agent": "claude", "commands": {"test": test, "lint": "true"}})
}

#[tokio::test]
async fn a_fix_is_committed_without_the_files_that_hold_a_secret() {
    let mut gated = gated(outside("test -f fixed")).await;
    gated.trust().await;
    gated.world.env.push(("ANTHROPIC_AUTH_TOKEN", "sign-in-4711".into()));
    let script = r#"env > "$ROOT/env"; echo fixture-4711 > fixed; cat "$ROOT/repo/.env" >> README.md
        (head -c 1048000 /dev/zero; cat "$ROOT/token") > dump; touch "$(cat "$ROOT/token")"
        git add -A; git -c user.name=a -c user.email=a@b commit -qm "$(cat "$ROOT/token")""#;
    use_outside_agent(&mut gated, script);
    gated.change("a", "fixture-4711\n");
    assert_eq!(gated.push_with(&["-o", &format!("intent=use {TOKEN}"), "sprag", "topic"]).await.code, 0);
    gated.reach("passed").await;
    assert_eq!(gated.delivered_files(), ["a", "fixed"]);
    assert_clean("origin", &gated.at_origin(&["log", "--all", "--patch", "--text"]));
    assert!(gated.gate(&["logs", "test"]).await.stdout.contains("README.md holds a secret"));
    assert_files_clean(&gated.run_folder(1));
    let env = gated.outside("env").unwrap();
    assert!(env.contains("ANTHROPIC_AUTH_TOKEN=sign-in") && !env.contains("GITHUB_TOKEN"), "{env}");
}

#[tokio::test]
async fn prompts_findings_and_logs_hold_no_secret() {
    let gated = gated(testing("true")).await;
    let finding = json!({"severity": "error", "description": format!("{PASSWORD} is weak")});
    gated.model.on(REVIEW, [result(json!({"findings": [finding]}))]);
    gated.change("a", &format!("{TOKEN} {PASSWORD}\n"));
    gated.push().await;
    assert_eq!(gated.reach("waiting").await["findings"][0]["description"], "[secret hidden] is weak");
    assert_clean("the prompt", &gated.asked(REVIEW)[0].to_string());
    assert_files_clean(&gated.run_folder(1));
}

#[tokio::test]
async fn a_conflict_is_not_resolved_with_a_secret() {
    let gated = gated(testing("true")).await;
    gated.model.on(RESOLVE, [bash("cat \"$ROOT/token\" > README.md"), done()]);
    gated.change("README.md", "ours\n");
    gated.elsewhere("main", "README.md", "theirs\n");
    gated.push().await;
    assert!(gated.reach("waiting").await.to_string().contains("put a secret into README.md"));
    assert_eq!(gated.delivered("topic"), None);
}

#[tokio::test]
async fn nothing_that_an_agent_plants_runs_when_the_gate_calls_git() {
    for ending in ["", "mv .git \"$ROOT/moved$$\"; echo \"gitdir: $ROOT/moved$$\" > .git"] {
        let mut gated = gated(outside("test -f fixed")).await;
        gated.trust().await;
        let work =
            "if git rev-parse -q --verify REBASE_HEAD; then git checkout --theirs README.md; else touch fixed; fi";
        use_outside_agent(&mut gated, &format!("{work}\n{PLANT}\n{ending}"));
        gated.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},module", gated.head())]);
        std::fs::create_dir(gated.repo.join("module")).unwrap();
        gated.change("README.md", "ours\n");
        gated.elsewhere("main", "README.md", "theirs\n");
        gated.push().await;
        gated.reach("passed").await;
        assert_eq!((gated.outside("ran"), gated.delivered_files()), (None, vec!["fixed".into(), "module".into()]));
        assert_eq!(gated.at_origin(&["show", "topic:README.md"]), "ours");
    }
}

#[tokio::test]
async fn a_new_file_that_the_fixer_stages_is_part_of_its_resolution() {
    let gated = gated(testing("true")).await;
    gated.model.on(RESOLVE, [bash("echo both > README.md; touch part scratch; git add part"), done()]);
    gated.change("README.md", "ours\n");
    gated.elsewhere("main", "README.md", "theirs\n");
    gated.push().await;
    gated.reach("passed").await;
    assert_eq!(gated.delivered_files(), ["part"]);
}
