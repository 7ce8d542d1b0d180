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
        assert_eq!(servers.find(launch.clone(), &file, Query::Outline).await.unwrap().len(), 2);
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
