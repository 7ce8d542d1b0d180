//! `mcp.servers` and `mcp.timeout`.

use jsonc_parser::ast::{Object, ObjectProp, Value};

use super::tree::{entries_mut, objects_at, rename, text};

/// The parts of a timeout, each with Sprag's default in milliseconds.
const WAITS: [(&str, f64); 3] = [("startup", 30_000.0), ("catalog", 30_000.0), ("execution", 120_000.0)];

const OAUTH_NAMES: [(&str, &str); 5] = [
    ("client_id", "clientId"),
    ("client_secret", "clientSecret"),
    ("callback_port", "callbackPort"),
    ("redirect_uri", "redirectUri"),
    ("auth_server_metadata_url", "authServerMetadataUrl"),
];

pub(super) fn translate(mcp: &mut Object) {
    // In the first line's form, a server may have this name.
    let usual = mcp.properties.extract_if(.., |property| is_timeout(property)).last();
    for server in objects_at(mcp, "servers").flat_map(entries_mut) {
        objects_at(server, "oauth").for_each(|oauth| rename(oauth, &OAUTH_NAMES));
        let own = server.properties.extract_if(.., |property| is_timeout(property)).last();
        let is_defined = server.get("command").is_some() || server.get("url").is_some();
        let usual = usual.as_ref().filter(|_| is_defined && server.get("timeout").is_none());
        let Some(timeout) = own.as_ref().or(usual) else { continue };
        // Sprag has one limit for all three, and the longest cuts none of them short.
        let wait = |(part, default)| own.iter().chain(usual).find_map(|it| millis(it, part)).unwrap_or(default);
        let longest = WAITS.into_iter().map(wait).fold(0.0, f64::max);
        server.properties.push(ObjectProp { value: text(timeout.range, format!("{longest:.0}")), ..timeout.clone() });
    }
}

fn is_timeout(property: &ObjectProp) -> bool {
    let is_wait = |part: &ObjectProp| {
        WAITS.iter().any(|(name, _)| *name == part.name.as_str()) && matches!(part.value, Value::NumberLit(_))
    };
    property.name.as_str() == "timeout"
        && matches!(&property.value, Value::Object(parts) if parts.properties.iter().all(is_wait))
}

fn millis(timeout: &ObjectProp, part: &str) -> Option<f64> {
    timeout.value.as_object()?.get_number(part)?.value.parse().ok()
}
