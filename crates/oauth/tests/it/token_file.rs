use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use sprag_config::{Environment, Secrets};
use sprag_oauth::{TokenFile, TokenFileError};

fn home() -> (tempfile::TempDir, Environment) {
    let home = tempfile::tempdir().unwrap();
    let env = Environment::default().with("HOME", home.path().to_str().unwrap());
    (home, env)
}

#[test]
fn tokens_are_private_and_masked_under_any_name() {
    let (home, env) = home();
    let (file, secrets) = (TokenFile::new(&env, "https://a.test/../../x").unwrap(), Secrets::new(&env, &[], &[], &[]));
    assert_eq!(file.read::<Value>().unwrap(), None);
    let tokens = json!({ "response": { "access_token": "at-8Jq2xLw9Zr", "refresh_token": "rt-4Kd7mPq1Vs" } });
    file.write(&tokens).unwrap();

    assert_eq!(file.read().unwrap(), Some(tokens));
    assert_eq!(file.path().parent().unwrap(), env.tokens_dir().unwrap());
    assert_eq!(file.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut text = "at-8Jq2xLw9Zr rt-4Kd7mPq1Vs".to_owned();
    secrets.mask(home.path()).hide(&mut text);
    assert!(!text.contains("at-") && !text.contains("rt-"), "{text}");

    std::fs::write(file.path(), "{\"access_token\": \"at-8Jq2").unwrap();
    assert!(matches!(file.read::<Value>(), Err(TokenFileError::Damaged(_))));
    assert_eq!([file.remove().unwrap(), file.remove().unwrap()], [true, false]);
}

#[tokio::test]
async fn the_lock_lets_one_change_the_file_at_a_time() {
    let (_home, env) = home();
    let mut counters = tokio::task::JoinSet::new();
    for _ in 0..5 {
        let file = TokenFile::new(&env, "count").unwrap();
        counters.spawn(async move {
            let _lock = file.lock().await.unwrap();
            let count: u32 = file.read().unwrap().unwrap_or_default();
            tokio::task::yield_now().await;
            file.write(&(count + 1)).unwrap();
        });
    }
    counters.join_all().await;
    assert_eq!(TokenFile::new(&env, "count").unwrap().read().unwrap(), Some(5));
}
