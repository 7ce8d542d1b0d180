//! A URL to fetch, the ways to reach it, and what each of them needs permission for.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use sprag_core::{Action, Need, PRIVATE_NETWORK, Spelling, Subject};
use url::{Host, Url};

use super::address::is_public;
use crate::ToolError;

const MAX_URL_BYTES: usize = 8192;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// In one spelling, so that a rule cannot be dodged by another.
pub(super) struct Target(Url);

/// How a request travels.
#[derive(Debug, PartialEq)]
pub(super) struct Route {
    /// The only addresses that Sprag connects to for this host.
    pub(super) addresses: Vec<SocketAddr>,
    pub(super) may_use_proxy: bool,
    /// Set unless the request is known to go to the public internet.
    pub(super) need: Option<Need>,
}

impl Target {
    pub(super) fn parse(text: &str) -> Result<Self, ToolError> {
        let refuse = |why: &str| ToolError::new(format!("Not fetched: {why}."));
        if text.len() > MAX_URL_BYTES {
            return Err(refuse(&format!("a URL is at most {MAX_URL_BYTES} bytes")));
        }
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| refuse("give a whole URL that starts with https:// or http://"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refuse("the URL must not hold a user name or a password"));
        }
        let host = url.host_str().unwrap_or_default().trim_end_matches('.').to_owned();
        // A star would be a wildcard in the rule that "always" remembers.
        if host.contains('*') || url.set_host(Some(&host)).is_err() {
            return Err(refuse("that is not the name of a host"));
        }
        url.set_fragment(None);
        Ok(Self(url))
    }

    pub(super) fn url(&self) -> &Url {
        &self.0
    }

    pub(super) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    /// The address, if the URL spells one out.
    pub(super) fn literal(&self) -> Option<IpAddr> {
        match self.0.host()? {
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(IpAddr::from(address).to_canonical()),
            Host::Domain(_) => None,
        }
    }

    pub(super) fn need(&self) -> Need {
        let subject = Subject { aliases: vec![Spelling::exact(self.host())], ..Subject::exact(self.0.as_str()) };
        let site = format!("{}/*", self.0.origin().ascii_serialization());
        Need { permission: "webfetch".into(), subjects: vec![subject], remember: vec![site] }
    }

    /// Empty if the name is not known here.
    pub(super) async fn look_up(&self) -> Vec<IpAddr> {
        if let Some(address) = self.literal() {
            return vec![address];
        }
        let found = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((self.host(), self.port()))).await;
        let mut found: Vec<_> = found.into_iter().flatten().flatten().map(|it| it.ip().to_canonical()).collect();
        // Resolvers shuffle their answers, and an approval must fit the next one too.
        found.sort();
        found.dedup();
        found
    }

    /// The most permitted way to the addresses that were `found`. `None` if there is no way.
    pub(super) fn route(&self, found: &[IpAddr], has_proxy: bool, judge: impl Fn(&Subject) -> Action) -> Option<Route> {
        let name = format!("{}:{}", self.host(), self.port());
        let found = found.iter().map(|address| SocketAddr::new(*address, self.port()));
        let (public, private): (Vec<_>, Vec<_>) = found.partition(|address| is_public(address.ip()));
        if !public.is_empty() && (private.is_empty() || !has_proxy) {
            // A proxy looks the name up again, and only a certificate shows that it found the same host.
            let is_certain = !has_proxy || self.literal().is_some() || self.0.scheme() == "https";
            let need = (!is_certain).then(|| Need::new(PRIVATE_NETWORK, &name, &name));
            return Some(Route { addresses: public, may_use_proxy: has_proxy, need });
        }
        let subject = |address: &SocketAddr| Subject {
            aliases: vec![Spelling::exact(&name)],
            ..Subject::exact(address.to_string())
        };
        let Some(best) = private.iter().map(|address| judge(&subject(address))).min() else {
            let need = Some(Need::new(PRIVATE_NETWORK, &name, &name));
            return has_proxy.then_some(Route { addresses: Vec::new(), may_use_proxy: true, need });
        };
        let addresses: Vec<_> = private.into_iter().filter(|address| judge(&subject(address)) == best).collect();
        let need = Need {
            permission: PRIVATE_NETWORK.into(),
            subjects: addresses.iter().map(subject).collect(),
            remember: addresses.iter().map(ToString::to_string).collect(),
        };
        Some(Route { addresses, may_use_proxy: false, need: Some(need) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only decides: nothing here is looked up or connected to.
    fn route(url: &str, found: &str, has_proxy: bool) -> Option<String> {
        let found: Vec<_> = found.split_whitespace().flat_map(str::parse).collect();
        let judge =
            |subject: &Subject| if subject.spelling.text == "10.0.0.2:80" { Action::Allow } else { Action::Ask };
        let route = Target::parse(url).ok()?.route(&found, has_proxy, judge)?;
        let needs = route.need.map(|need| format!(", needs {}", need.remember.join(" "))).unwrap_or_default();
        Some(format!("{:?}{}{needs}", route.addresses, if route.may_use_proxy { " by proxy" } else { "" }))
    }

    #[test]
    fn only_a_way_that_is_known_to_be_public_needs_no_approval() {
        for (url, found, has_proxy, expected) in [
            ("http://a.test", "11.0.0.1", false, "[11.0.0.1:80]"),
            ("http://a.test", "10.0.0.1 11.0.0.1", false, "[11.0.0.1:80]"),
            ("http://a.test", "10.0.0.1 ::1", false, "[10.0.0.1:80, [::1]:80], needs 10.0.0.1:80 [::1]:80"),
            ("http://a.test", "10.0.0.1 10.0.0.2", false, "[10.0.0.2:80], needs 10.0.0.2:80"),
            ("https://a.test", "11.0.0.1", true, "[11.0.0.1:443] by proxy"),
            ("http://11.0.0.1", "11.0.0.1", true, "[11.0.0.1:80] by proxy"),
            ("http://a.test", "11.0.0.1", true, "[11.0.0.1:80] by proxy, needs a.test:80"),
            ("https://a.test", "", true, "[] by proxy, needs a.test:443"),
            ("https://a.test", "10.0.0.1 11.0.0.1", true, "[10.0.0.1:443], needs 10.0.0.1:443"),
        ] {
            assert_eq!(route(url, found, has_proxy).as_deref(), Some(expected), "{url} at {found}");
        }
        assert_eq!(route("http://a.test", "", false), None);
    }

    #[test]
    fn a_url_has_one_spelling_or_is_refused() {
        let spelled = |text| Target::parse(text).ok().map(|target| target.url().to_string());
        assert_eq!(spelled(" HTTPS://A.Test.:443/b/../c#d").as_deref(), Some("https://a.test/c"));
        for text in ["", "a.test", "file:///a", "https://a.test@b.test", "https://*.test", "http://./"] {
            assert_eq!(spelled(text), None, "{text}");
        }
    }
}
