//! Which variables are withheld, and which values are masked.

use std::fs;
use std::path::Path;

use anyhow::Result;
use sprag_config::{Secret, Secrets};
use sprag_core::MASK;

const TOKEN: &str = "c0ffee5eed1234567890abcd";

fn secrets(env: &[(&str, &str)], listed: &[&str]) -> Secrets {
    let env = env.iter().map(|(name, value)| (*name, value.replace('#', TOKEN))).collect();
    let listed: Vec<_> = listed.iter().map(ToString::to_string).collect();
    Secrets::new(&env, &[Secret::new("own-key-12345")], &[], &listed)
}

fn shown(secrets: &Secrets, workspace: &Path, text: &str) -> String {
    secrets.mask(workspace).masked(text).replace(MASK, "#")
}

#[test]
fn a_variable_is_withheld_for_its_name_or_its_value_unless_work_needs_it() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, value, is_withheld) in [
        ("GITHUB_TOKEN", "#", true),
        ("npm_config_//host/:_authToken", "#", true),
        ("DATABASE_URL", "postgres://me:#@db/app", true),
        ("SENTRY_DSN", "https://#@sentry.test/1", true),
        ("STORAGE", "AccountName=me;AccountKey=#;Suffix=x", true),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer #", true),
        ("OPENCODE_CONFIG_CONTENT", r##"{"mcp":{"a":{"environment":{"API_KEY":"#"}}}}"##, true),
        ("MNEMONIC", "#", true),
        ("WALLET_SEED_PHRASE", "#", true),
        ("STRIPE_SK", "#", true),
        ("BUNDLE_GEM__FURY__IO", "#", true),
        ("BUNDLE_WITHOUT", "development:test", false),
        ("BUNDLE_BUILD__PG", "--with-opt-dir=/a:/b", false),
        ("RANDOM_SEED", "123456789012", false),
        ("HTTPS_PROXY", "http://me:#@proxy:3128", false),
        ("PIP_EXTRA_INDEX_URL", "https://a.test/simple https://me:#@b.test/simple", false),
        ("MAVEN_OPTS", "-Xmx1g -Dhttp.proxyPassword=#", false),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/test", false),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/service-account", false),
        ("LS_COLORS", "rs=0:di=01;34:*.key=01;31", false),
        ("SKIP_AUTH", "true", false),
    ] {
        let secrets = secrets(&[(name, value)], &[]);
        assert_eq!(secrets.withheld() == [name], is_withheld, "{name}={value}");
        assert_eq!(secrets.command_env(&[]).is_empty(), is_withheld, "{name}");
        assert_eq!((secrets.command_env(&[name.into()]).len(), secrets.user_env().len()), (1, 1), "{name}");
        assert_eq!(shown(&secrets, folder.path(), &value.replace('#', TOKEN)), value);
    }
    Ok(())
}

#[test]
fn only_the_settings_pass_on_a_key_of_sprags_own() {
    let env = [("LOCAL", "own-key-12345")];
    let unlisted = secrets(&env, &[]);
    assert!(unlisted.command_env(&["LOCAL".into()]).is_empty());
    assert!(unlisted.user_env().is_empty() && unlisted.withheld().is_empty());
    assert_eq!(secrets(&env, &["LOCAL"]).command_env(&[]).len(), 1);
}

#[test]
fn git_keeps_its_other_settings_when_one_is_withheld() -> Result<()> {
    let env = [
        ("GIT_CONFIG_COUNT", "3"),
        ("GIT_CONFIG_KEY_0", "http.https://forge.test/.extraheader"),
        ("GIT_CONFIG_VALUE_0", "AUTHORIZATION: basic #"),
        ("GIT_CONFIG_KEY_1", "url.https://me:#@forge.test/.insteadOf"),
        ("GIT_CONFIG_VALUE_1", "https://forge.test/"),
        ("GIT_CONFIG_KEY_2", "user.name"),
        ("GIT_CONFIG_VALUE_2", "Me"),
    ];
    let mut git = std::process::Command::new("git");
    let output = git.args(["config", "--list"]).envs(secrets(&env, &[]).command_env(&[])).output()?;
    let listed = String::from_utf8(output.stdout)?;
    assert!(output.status.success() && listed.contains("user.name=Me") && !listed.contains(TOKEN), "{listed}");
    Ok(())
}

#[test]
fn a_dotenv_file_is_read_as_people_write_it() -> Result<()> {
    let (folder, secrets) = (tempfile::tempdir()?, secrets(&[], &[]));
    let lines = [
        ("\u{feff}FIRST_TOKEN=#", "first-4711"),
        ("export  DB_PASSWORD = '#' # live", "two words, 1 \\"),
        ("API_SECRET=\"#\"", "say \\\"hi\\\" 42"),
        ("# OLD_TOKEN=#", "retired-0815"),
        ("OPEN=\"never closed#", ""),
        ("SMTP_PASS=\"#\"", "swordfish"),
        ("source_up || true#", ""),
        ("REDIS_URL=redis://:#@localhost:6379", "p%40ss1234"),
        ("STRIPE=#", TOKEN),
        ("NODE_ENV=development#", ""),
        ("PORT=3000#", ""),
        ("MODEL=claude-sonnet-4-5-20250929#", ""),
        ("POSTGRES_PASSWORD=postgres#", ""),
        ("OTHER_KEY=your-api-key-here#", ""),
        ("GH_TOKEN=$(gh auth token)#", ""),
        ("TLS_KEY=\"-----BEGIN PRIVATE KEY-----\r\n#\r\n-----END PRIVATE KEY-----\"", "MIIEvQIBADANBgkqhkiG9w0"),
    ];
    let fill = |line: &str, value: &str| {
        let at = if line.starts_with('#') { line.rfind('#') } else { line.find('#') }.unwrap_or_default();
        [&line[..at], value, &line[at + 1..], "\r\n"].concat()
    };
    let text: String = lines.iter().map(|(line, value)| fill(line, value)).collect();
    fs::write(folder.path().join(".env"), &text)?;
    let expected: String = lines.iter().map(|(line, it)| fill(line, if it.is_empty() { "" } else { "#" })).collect();
    assert_eq!(shown(&secrets, folder.path(), &text), expected);
    let elsewhere = "a swordfish, SMTP_PASS=swordfish, p@ss1234, say \"hi\" 42";
    assert_eq!(shown(&secrets, folder.path(), elsewhere), "a swordfish, SMTP_PASS=#, #, #");
    Ok(())
}

#[test]
fn files_are_found_above_and_beneath_the_workspace_as_they_appear() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (root, workspace) = (folder.path(), folder.path().join("repo/apps"));
    let secrets = secrets(&[("HOME", &root.to_string_lossy())], &[]);
    fs::create_dir_all(root.join("repo/.git"))?;
    for (number, (path, is_masked)) in [
        ("repo/apps/.env", true),
        ("repo/apps/.env", true),
        ("repo/.env.local", true),
        ("repo/apps/web/config/prod.env", true),
        ("repo/apps/api/.envrc", true),
        (".cache/huggingface/token", true),
        ("repo/apps/.env.example", false),
        ("repo/apps/node_modules/a/.env", false),
        (".env", false),
    ]
    .into_iter()
    .enumerate()
    {
        let (path, line) = (root.join(path), format!("A_TOKEN=value-{number}-4711\n"));
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(&path, &line)?;
        assert_eq!(shown(&secrets, &workspace, &line) != line, is_masked, "{}", path.display());
    }
    assert_eq!(shown(&secrets, &workspace, "value-0-4711"), "#", "a replaced value is still secret");
    Ok(())
}

#[test]
fn a_value_that_code_may_hold_is_masked_only_beside_its_name() -> Result<()> {
    for (name, value, is_masked_everywhere) in [
        ("POSTGRES_PASSWORD", "order_service", false),
        ("JWT_TOKEN_HEADER", "Authorization", false),
        ("CSRF_TOKEN_HEADER", "X-CSRF-Token", false),
        ("TOKEN_ROUTE", "/api/v1/login", false),
        ("VITE_STORAGE_KEY", "ui.theme", false),
        ("SESSION_KEY", "sessionToken", false),
        ("DB_PASSWORD", "shop-api-v2", false),
        ("DB_PASSWORD", "shop-api-v3", true),
        ("DB_PASSWORD", "correct horse battery", true),
        ("DB_PASSWORD", "correcthorsebattery", true),
        ("DB_PASSWORD", "qwhdkzmxnvbr", true),
        ("DB_PASSWORD", "aKeoUbiXoaPe", true),
        ("DB_PASSWORD", TOKEN, true),
    ] {
        let url = format!("postgres://me:{}@db/app", value.replace([' ', '/'], ""));
        let variables = [(name, value), ("DATABASE_URL", &url), ("DB_NAME", "shop-api-v2"), ("BUILD_ID", TOKEN)];
        let (empty, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
        fs::write(folder.path().join(".env"), variables.map(|(name, it)| format!("{name}={it}\n")).concat())?;
        for (secrets, folder) in [(secrets(&variables, &[]), &empty), (secrets(&[], &[]), &folder)] {
            let text = format!("{name}={value} {name}: {value} from {value} import");
            let expected = format!("{name}=# {name}: # from {} import", if is_masked_everywhere { "#" } else { value });
            assert_eq!(shown(&secrets, folder.path(), &text), expected);
            assert_eq!(shown(&secrets, folder.path(), &url), "postgres://me:#@db/app");
        }
    }
    Ok(())
}

#[test]
fn a_bundler_login_is_withheld_and_its_password_masked() -> Result<()> {
    let (folder, secrets) = (tempfile::tempdir()?, secrets(&[("BUNDLE_GEMS__EXAMPLE__COM", "me:#")], &[]));
    assert!(secrets.command_env(&[]).is_empty());
    assert_eq!(shown(&secrets, folder.path(), &format!("me:{TOKEN} {TOKEN}")), "# #");
    Ok(())
}

#[test]
fn tokens_in_other_tools_settings_are_masked() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path();
    let secrets = secrets(&[("HOME", &root.join("home").to_string_lossy())], &[]);
    let write = |path: &str, text: &str| {
        fs::create_dir_all(root.join(path).with_file_name("")).and_then(|()| fs::write(root.join(path), text))
    };
    write("linked/.git", "gitdir: ../repo/.git/worktrees/w\n")?;
    write("repo/.git/worktrees/w/commondir", "../..\n")?;
    let files = [
        ("repo/.git/config", "[remote \"origin\"]\n\turl = https://x-access-token:#@forge.test/a\n"),
        ("repo/.git/config", "[http \"https://forge.test/\"]\n\textraheader = AUTHORIZATION: basic #\n"),
        ("repo/.git/config", "[includeIf \"gitdir:/\"]\n\tpath = ../../runner/git\n[github]\n\ttoken = \"#\"\n"),
        ("runner/git", "[http]\n\textraheader = \"Authorization: Bearer #\"\n[include]\n\tpath = ../runner/git\n"),
        ("home/.gitconfig", "[url \"https://#@forge.test/\"]\n\tinsteadOf = https://forge.test/\n"),
        (
            "home/.config/git/config",
            "[sendemail]\r\n\tsmtpPass = # ; mine\r\n[user]\r\n\tsigningkey = 3AA5C34371567BD2",
        ),
        ("home/.claude/settings.json", r##"{ "env": { "ANTHROPIC_AUTH_TOKEN": "#", "MODEL": "claude-opus-4-5" } }"##),
        ("repo/.claude/settings.local.json", r##"{ "env": { "DATABASE_URL": "postgres://me:#@db/app", } }"##),
        ("repo/web/.npmrc", "always-auth=true\n//npm.test/:_authToken=#\n//b.test/:_authToken=${NPM_TOKEN}\n"),
    ];
    for (number, (path, text)) in files.into_iter().enumerate() {
        let token = format!("{number}{TOKEN}");
        write(path, &text.replace('#', &token))?;
        assert_eq!(shown(&secrets, &root.join("repo"), &text.replace('#', &token)), text);
        let in_linked = shown(&secrets, &root.join("linked"), &token);
        assert!(in_linked == "#" || path.starts_with("repo/") && !path.contains(".git"), "{path}");
    }
    Ok(())
}
