//! What the binary's tests cannot wait for.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use sprag_config::{ProgramSettings, Programs};
use sprag_lsp::{Catalog, LanguageServers, Query};

#[tokio::test]
async fn an_idle_server_stops_and_the_next_question_starts_another() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.x");
    std::fs::write(&file, "a\nb\n").unwrap();
    let command = ["bash", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/server.sh"), "pull"].map(String::from).into();
    let stub = ProgramSettings { command, extensions: vec![".x".into()], ..ProgramSettings::default() };
    let settings = Programs { off: false, named: [("stub".into(), stub)].into() };
    let env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
    let launch = Catalog { settings: &settings, workspace: folder.path(), env }.serving(&file).next().unwrap();

    let servers = LanguageServers::stopping_when_idle_for(Duration::from_millis(50));
    for round in 0..2 {
        assert_eq!(servers.find(launch.clone(), &file, Query::Outline).await.unwrap().places.len(), 2);
        let starts = std::fs::read_to_string(folder.path().join("starts")).unwrap();
        let pid = starts.lines().nth(round).unwrap();
        let has_ended = async {
            while std::process::Command::new("ps").args(["-p", pid]).output().unwrap().status.success() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), has_ended).await.unwrap();
        assert!(!servers.has(&launch));
    }
}

#[test]
fn typescript_gets_the_server_that_its_version_has() {
    let (wrapper, own) = (Some("typescript-language-server"), Some("node_modules/typescript/bin/tsc"));
    for (installed, of_project, has_wrapper, wanted) in [
        ("7.1.2", "", true, Some("tsc")),
        ("7.1.2", "5.9.3", false, Some("tsc")),
        ("7.1.2", "5.9.3", true, wrapper),
        ("6.0.2", "", true, wrapper),
        ("6.0.2", "7.1.2", true, own),
        ("6.0.2", "", false, None),
        ("", "7.1.2", false, None),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (root, workspace) = (folder.path(), &folder.path().join("project"));
        let script = r#"package() { mkdir -p $1/bin; install /dev/null $1/bin/tsc
                echo "{\"name\": \"typescript\", \"version\": \"$2\"}" > $1/package.json; }
            mkdir bin project
            [ -z "$1" ] || { package global $1; ln -s ../global/bin/tsc bin; }
            [ -z "$2" ] || package project/node_modules/typescript $2
            ! $3 || install /dev/null bin/typescript-language-server"#;
        let arguments = ["-ec", script, "sh", installed, of_project, &has_wrapper.to_string()];
        assert!(std::process::Command::new("sh").args(arguments).current_dir(root).status().unwrap().success());
        let env = vec![("PATH".into(), root.join("bin").display().to_string())];
        let launch = Catalog { settings: &Programs::default(), workspace, env }.serving(&workspace.join("a.ts")).next();
        assert_eq!(launch.as_ref().map(|it| &*it.command[0]), wanted, "{installed} {of_project} {has_wrapper}");
    }
}
