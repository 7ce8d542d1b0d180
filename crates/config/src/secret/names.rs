//! Decides from a name alone whether it marks a secret.

/// A word that ends in one of these marks a secret wherever it stands in a name, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "token secret secrets password passwords passwd passphrase credential credentials key \
    mnemonic seedphrase";
const INNOCENT_WORDS: &str = "monkey donkey turkey hockey hotkey pubkey bindkey";
/// These have other meanings too, so they mark a secret only as the last word that is not in `QUALIFIERS`.
const LAST_WORDS: &str = "auth authorization bearer cookie creds dsn jwt keys pass passcode pat pw pwd salt sk \
    sshpass webhook";
const QUALIFIERS: &str = "b64 base64 ci config content data dev header json live prod production staging test value";
/// As a name's last word, these say that the value is about a secret, and is not one.
const DESCRIPTIONS: &str = "address alg algorithm alias arn audience backend bits bucket budget cmd command commit \
    count days dir directory disabled domain email enabled endpoint env expiration expires expiry file filename \
    fingerprint folder format helper home host hours id in issuer len length lifetime limit location manager method \
    minutes mode ms name namespace path policy port prefix project provider region required rounds scheme scope \
    seconds server sha size sock socket source store timeout ttl type uri url user username var version";
/// Before `key`, these make it an identifier.
const PLAIN_KEYS: &str = "cache config foreign gpg hash idempotency meta partition pgp prefix primary project pub \
    range routing sort";
const PUBLIC_WORDS: &str = "public publishable";
/// Variables with one of these words say how to reach the network or to build, so commands need them.
const NEEDED_WORDS: &str = "proxy goproxy index registry registries mirror repository repo links channel opts options \
    flags";

pub(super) fn is_among(list: &str, word: &str) -> bool {
    // Most words are in no list, and one search rules that out faster than a pass over the list's words.
    list.contains(word) && list.split(' ').any(|listed| listed == word)
}

/// In lower case. `npm_config_//host/:_authToken` ends in `auth` and `token`.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut follows_lowercase = false;
    for c in name.chars() {
        if follows_lowercase && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        follows_lowercase = c.is_ascii_lowercase();
    }
    let unnumbered = spaced.split(' ').map(|word| match word {
        "b64" | "base64" => word,
        _ => word.trim_end_matches(|c: char| c.is_ascii_digit()),
    });
    unnumbered.filter(|word| !word.is_empty()).map(String::from).collect()
}

pub(super) fn marks_secret(name: &str) -> bool {
    let words = words(name);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    match words[..] {
        [] => return false,
        ["pwd"] => return name != "PWD",
        [.., "access", "key", "id"] | [.., "secret", "id"] | [.., "webhook", "url"] => return true,
        [.., "seed" | "recovery", "phrase" | "words"] => return true,
        // With these, any process on a cloud's machine can get its credentials.
        ["identity", "header"] | ["aws", "container", "credentials", "relative", "uri"] => return true,
        ["bw", "session"] | ["op", "session", ..] => return true,
        [.., last] if is_among(DESCRIPTIONS, last) => return false,
        _ => {}
    }
    let is_secret_word = |(at, word): (usize, &&str)| match *word {
        "key" => !(at > 0 && is_among(PLAIN_KEYS, words[at - 1]) || words.iter().any(|it| is_among(PUBLIC_WORDS, it))),
        _ => SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending)) && !is_among(INNOCENT_WORDS, word),
    };
    words.iter().enumerate().any(is_secret_word)
        || words.iter().rfind(|word| !is_among(QUALIFIERS, word)).is_some_and(|word| is_among(LAST_WORDS, word))
}

/// Whether the name says that its value is no secret, however random that looks.
pub(super) fn marks_plain(name: &str) -> bool {
    let words = words(name);
    words.last().is_some_and(|last| is_among(DESCRIPTIONS, last) || last == "key")
        || words.iter().any(|word| is_among(PUBLIC_WORDS, word))
}

/// Whether commands get the variable even if a password is part of its value.
pub(super) fn is_needed(name: &str) -> bool {
    words(name).iter().any(|word| is_among(NEEDED_WORDS, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_told_apart() {
        let secret = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD DB_PASS GH_PAT SENTRY_DSN \
            npm_config_//host/:_authToken npm_config__auth DOCKER_AUTH_CONFIG SECRET_KEY_BASE API_KEY_2 apikey x-api-key \
            Authorization Cookie SLACK_WEBHOOK_URL CARGO_REGISTRIES_MINE_TOKEN TF_TOKEN_app_terraform_io GPG_PRIVATE_KEY \
            GPG_PASSPHRASE OP_SESSION_me TF_VAR_db_password TOKEN2 IDENTITY_HEADER AWS_BEARER_TOKEN_BEDROCK";
        let plain = "SSH_AUTH_SOCK GIT_AUTHOR_NAME GPG_KEY GPG_KEY_ID TLS_KEY_FILE TOKENIZERS_PARALLELISM KEYBOARD \
            XAUTHORITY PWD OLDPWD PATH GIT_ASKPASS GIT_CONFIG_KEY_0 MAX_TOKENS PASSWORD_STORE_DIR MONKEY CACHE_KEY \
            STRIPE_PUBLISHABLE_KEY AUTH_TYPE AUTH0_DOMAIN TOKEN_TTL KEYTIMEOUT PYTHON_KEYRING_BACKEND COMPASS _";
        for name in secret.split(' ') {
            assert!(marks_secret(name), "{name}");
        }
        for name in plain.split(' ') {
            assert!(!marks_secret(name), "{name}");
        }
    }
}
