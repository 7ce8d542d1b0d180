//! What a client may list, read and search through the server. The shapes are checked in `interop/`.

use std::os::unix::fs::symlink;

use reqwest::Method;
use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::world::{API_KEY, World};

const PASSWORD: &str = "pw-4b7e19c0d5a3";

async fn status(client: &Client, path: &str) -> u16 {
    client.request(Method::GET, path, None).await.0
}

/// One field of each item of a list.
async fn column(client: &Client, path: &str, pointer: &str) -> Vec<String> {
    client.get(path).await.as_array().unwrap().iter().map(|item| text(item.pointer(pointer).unwrap())).collect()
}

/// All that the routes which go through a whole folder show of it.
async fn overview(client: &Client, query: &str) -> String {
    let mut answers = Vec::new();
    for route in ["/file?path=.", "/find/file?query=&limit=200", "/find?pattern=.", "/vcs/diff?", "/vcs/diff/raw?"] {
        answers.push(client.get(&format!("{route}&{query}")).await);
    }
    Value::from(answers).to_string()
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_folder() {
    let world = World::new().await;
    world.put("../outside/note.txt", "private words");
    symlink("../outside/note.txt", world.repo.join("file-link")).unwrap();
    symlink("../outside", world.repo.join("folder-link")).unwrap();
    symlink("README.md", world.repo.join("inner-link")).unwrap();
    let client = world.serve().await;
    let absolute = format!("{}/outside/note.txt", world.root.display());
    for path in ["../outside/note.txt", &absolute, "file-link", "folder-link/note.txt", "../outside/none", "~/none"] {
        assert_eq!(status(&client, &format!("/file/content?path={path}")).await, 403, "{path}");
    }
    for path in ["/file?path=..", "/file?path=folder-link"] {
        assert_eq!(status(&client, path).await, 403, "{path}");
    }
    assert_eq!(column(&client, "/file?path=.", "/name").await, [".git", "inner-link", "README.md"]);
    assert_eq!(client.get("/file/content?path=inner-link").await["content"], "hello\n");
    assert!(!overview(&client, "").await.contains("private words"));
}

#[tokio::test]
async fn what_the_model_may_not_read_is_not_shown_and_secrets_are_masked() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"read": {"vault/*": "deny"}});
    world.put("vault/plans.txt", "denied words\n");
    world.put(".env", format!("DB_PASSWORD={PASSWORD}\nMODE=guarded\n"));
    world.put("notes.txt", format!("{PASSWORD} and {API_KEY}\n"));
    world.put("dump.bin", format!("\0{API_KEY}"));
    symlink("vault/plans.txt", world.repo.join("link")).unwrap();
    let client = world.serve().await;
    for path in ["vault/plans.txt", "link", ".env", "plans.txt&directory=vault"] {
        assert_eq!(status(&client, &format!("/file/content?path={path}")).await, 403, "{path}");
    }
    assert_eq!(client.get("/file/content?path=notes.txt").await["content"], "[secret hidden] and [secret hidden]\n");
    // The same bytes but for the key must not come out differently, whatever the encoding.
    world.put("other.bin", format!("\0{PASSWORD}"));
    let [dump, other] =
        [client.get("/file/content?path=dump.bin").await, client.get("/file/content?path=other.bin").await];
    assert!(dump["type"] == "binary" && dump["content"] == other["content"], "{dump} {other}");

    for query in ["", "directory=vault"] {
        let shown = overview(&client, query).await;
        for hidden in ["denied words", "guarded", PASSWORD, API_KEY] {
            assert!(!shown.contains(hidden), "{hidden} in {shown}");
        }
    }
    assert_eq!(column(&client, "/find/file?query=plans", "").await, [""; 0]);
    // Whether a pattern matches must tell nothing about a secret either.
    assert_eq!(client.get(&format!("/find?pattern={}", &PASSWORD[..6])).await, json!([]));
    assert_eq!(column(&client, "/find?pattern=and", "/path/text").await, ["notes.txt"]);
}

#[tokio::test]
async fn any_folder_is_listed_but_only_a_workspace_is_read_and_credentials_never() {
    let world = World::new().await;
    world.put("../home/diary.txt", "dear diary");
    world.put("../home/.ssh/id_ed25519", "private words");
    world.put("../home/.aws/credentials", "private words");
    let client = world.serve().await;
    assert!(column(&client, "/file?path=.&directory=../home", "/name").await.contains(&"diary.txt".into()));
    for path in ["/file/content?path=diary.txt&directory=../home", "/find?pattern=dear&directory=../home"] {
        assert_eq!(status(&client, path).await, 403, "{path}");
    }

    client.post("/session?directory=../home", json!({})).await;
    assert_eq!(client.get("/file/content?path=diary.txt&directory=../home").await["content"], "dear diary");
    for (directory, path) in [
        ("", ".ssh/id_ed25519"),
        (".ssh", "id_ed25519"),
        (".aws", "credentials"),
        ("", ".local/share/sprag/sprag.db"),
        (".local/share/sprag", "sprag.db"),
    ] {
        let path = format!("/file/content?path={path}&directory=../home/{directory}");
        assert_eq!(status(&client, &path).await, 403, "{path}");
    }
    let shown = overview(&client, "directory=../home").await;
    assert!(shown.contains("dear diary") && !shown.contains("private words") && !shown.contains("sprag.db"), "{shown}");
}

#[tokio::test]
async fn a_token_sees_its_own_projects_and_no_others() {
    let mut world = World::new().await;
    let tokens = json!({"server": {"tokens": {"ci": "ci-token-1", "bot": "bot-token-2"}}});
    world.env.push(("SPRAG_CONFIG_CONTENT", tokens.to_string()));
    world.git(&["init", "-q", "../other"]);
    world.put("../other/a.txt", "words");
    let mut client = world.serve().await;
    client.headers = vec![("authorization", "Bearer ci-token-1".into())];
    client.post("/session?directory=../other", json!({})).await;
    let [other, repo] = ["other", "repo"].map(|name| world.root.join(name).display().to_string());
    assert_eq!(column(&client, "/project", "/worktree").await, [&*other, &repo]);
    assert_eq!(status(&client, "/file/content?path=a.txt&directory=../other").await, 200);

    client.headers = vec![("authorization", "Bearer bot-token-2".into())];
    assert_eq!(column(&client, "/project", "/worktree").await, [repo]);
    assert_eq!(client.get("/experimental/session").await, json!([]));
    assert_eq!(status(&client, "/file/content?path=a.txt&directory=../other").await, 403);
}

#[tokio::test]
async fn a_project_that_waits_for_trust_shows_only_names() {
    let world = World::new().await;
    world.put("opencode.json", json!({"mcp": {"db": {"type": "local", "command": ["true"]}}}).to_string());
    let client = world.serve().await;
    assert_eq!(column(&client, "/find/file?query=readme", "").await, ["README.md"]);
    let (code, error) = client.request(Method::GET, "/file/content?path=README.md", None).await;
    assert!(code == 403 && error.to_string().contains("sprag trust"), "{error}");
    world.trust().await;
    assert_eq!(status(&client, "/file/content?path=README.md").await, 200);
}

#[tokio::test]
async fn odd_files_and_bad_requests_get_a_quick_answer() {
    let world = World::new().await;
    world.put("wide.txt", [0xff, 0xfe, b'h', 0, b'i', 0]);
    world.put("long.txt", format!("{} needle\n{}", "é".repeat(3000), "needle\n".repeat(1500)));
    std::fs::File::create(world.repo.join("huge")).unwrap().set_len((16 << 20) + 1).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(world.repo.join("pipe")).status().unwrap().success());
    let client = world.serve().await;
    assert_eq!(client.get("/file/content?path=wide.txt").await["content"], "hi");
    for path in ["huge", "pipe", ".", "a%00b"] {
        assert_eq!(status(&client, &format!("/file/content?path={path}")).await, 400, "{path}");
    }
    for path in ["/file", "/file?path=README.md", "/file?path=none", "/find?pattern=(", "/find?pattern=a&limit=-1"] {
        assert_eq!(status(&client, path).await, 400, "{path}");
    }
    assert_eq!(status(&client, "/file?path=.&directory=none").await, 404);
    let lines = column(&client, "/find?pattern=needle", "/lines/text").await;
    assert_eq!((lines.len(), lines[0].len(), &*lines[1]), (100, 2000, "needle\n"));
    assert_eq!(column(&client, "/find?pattern=needle&limit=9999", "/lines/text").await.len(), 1000);
}

#[tokio::test]
async fn a_patch_stays_with_its_file_whatever_the_user_has_set_for_git() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"read": {"vault": "deny"}});
    ["touched", "type", "vault", "words"].into_iter().for_each(|name| world.put(name, "old\n"));
    world.git(&["add", "."]);
    world.git(&["commit", "-qm", "More"]);
    world.git(&["config", "diff.autoRefreshIndex", "false"]);
    world.git(&["config", "diff.noprefix", "true"]);
    std::fs::File::open(world.repo.join("touched")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    std::fs::remove_file(world.repo.join("type")).unwrap();
    symlink("words", world.repo.join("type")).unwrap();
    world.put("vault", "denied\n");
    world.put("words", "new\n");
    let client = world.serve().await;
    assert_eq!(column(&client, "/vcs/diff", "/file").await, ["type", "words"]);
    let patches = column(&client, "/vcs/diff", "/patch").await;
    assert!(
        patches[1].starts_with("diff --git a/words b/words\n") && !patches.concat().contains("denied"),
        "{patches:?}"
    );
}
