//! Sets up every HTTP client by the proxy and certificate variables that other tools read.

use std::path::{Path, PathBuf};

use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, redirect};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::{Host, Url};

use crate::Environment;

const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// A client for `url`, and for any other URL that has its scheme and is as [local](is_loopback).
///
/// For `https`, this and `build` read files for many milliseconds. The error names the variable at fault.
pub fn http_client(env: &Environment, url: &Url) -> Result<ClientBuilder, String> {
    set_up_tls();
    // A redirect would carry the body, and any key outside `Authorization`, to a host that the user never named.
    let mut builder = reqwest::Client::builder().redirect(redirect::Policy::none()).no_proxy();
    let mut uses_tls = url.scheme() == "https";
    if let Some((variable, address)) = proxy_address(env, url)? {
        uses_tls |= address.scheme() == "https";
        let exceptions = either_case(env, "no_proxy").and_then(|(_, hosts)| NoProxy::from_string(hosts));
        builder = builder.proxy(Proxy::all(address).map_err(|_| not_a_proxy(&variable))?.no_proxy(exceptions));
    }
    if uses_tls { with_roots(builder, env) } else { Ok(builder.tls_certs_only([])) }
}

/// Whether a request for `url` may go through a proxy. Hosts that `no_proxy` lists are not told apart.
pub fn has_proxy(env: &Environment, url: &Url) -> bool {
    !matches!(proxy_address(env, url), Ok(None))
}

/// Whether a URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// The variable that is set, and its value. Lower case wins, as it does for curl.
fn either_case<'a>(env: &'a Environment, name: &str) -> Option<(String, &'a str)> {
    [name.to_owned(), name.to_uppercase()].into_iter().find_map(|name| env.get(&name).map(|value| (name, value.trim())))
}

fn proxy_address(env: &Environment, url: &Url) -> Result<Option<(String, Url)>, String> {
    let is_off = either_case(env, "no_proxy").is_some_and(|(_, hosts)| hosts.split(',').any(|host| host.trim() == "*"));
    let named = either_case(env, &format!("{}_proxy", url.scheme())).or_else(|| either_case(env, "all_proxy"));
    let Some((variable, value)) = named.filter(|_| !is_off && !is_loopback(url)) else { return Ok(None) };
    let address = if value.contains("://") { Url::parse(value) } else { Url::parse(&format!("http://{value}")) };
    match address {
        Ok(address) if PROXY_SCHEMES.contains(&address.scheme()) && address.has_host() => Ok(Some((variable, address))),
        // Desktops write their setting like this.
        Ok(address) if address.scheme() == "socks" && address.has_host() => {
            let address = Url::parse(&format!("socks5h{}", &address.as_str()["socks".len()..]));
            Ok(Some((variable.clone(), address.map_err(|_| not_a_proxy(&variable))?)))
        }
        _ => Err(not_a_proxy(&variable)),
    }
}

/// The value is left out, since it may hold a password.
fn not_a_proxy(variable: &str) -> String {
    format!("{variable} is not the address of a proxy, such as http://proxy:3128 or socks5h://proxy:1080")
}

/// OpenSSL's variables replace the system's roots, and Node's adds to them.
fn with_roots(builder: ClientBuilder, env: &Environment) -> Result<ClientBuilder, String> {
    let named = |variable: &str| match env.get(variable).map(|path| (path, certificates(Path::new(path)))) {
        Some((path, found)) if found.is_empty() => {
            Err(format!("{variable} names {path}, from which no PEM certificate can be read"))
        }
        found => Ok(found.map(|(_, found)| found).unwrap_or_default()),
    };
    let folders = env.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
    let mut roots = named("SSL_CERT_FILE")?;
    roots.extend(folders.flat_map(files_in).flat_map(|file| certificates(&file)));
    if roots.is_empty()
        && let Some(folders) = env.get("SSL_CERT_DIR")
    {
        return Err(format!("SSL_CERT_DIR names {folders}, from which no PEM certificate can be read"));
    }
    let builder = builder.tls_certs_merge(named("NODE_EXTRA_CA_CERTS")?);
    Ok(if roots.is_empty() { builder } else { builder.tls_certs_only(roots) })
}

fn files_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_file())
}

/// Bundles often hold an ancient certificate that cannot be a root, and it must not spoil the rest.
fn certificates(file: &Path) -> Vec<Certificate> {
    let pem = std::fs::read(file).unwrap_or_default();
    let all = CertificateDer::pem_slice_iter(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem));
    let usable = all.map_while(Result::ok).filter(|der| RootCertStore::empty().add(der.clone()).is_ok());
    usable.filter_map(|der| Certificate::from_der(&der).ok()).collect()
}

/// Must come before the first TLS client is made.
pub fn set_up_tls() {
    // This fails only if the process has a provider already, which will do.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is far larger")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
