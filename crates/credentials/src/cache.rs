//! Keeps each source's credential, and renews it before it expires.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use sprag_config::{Environment, Secret};

use crate::host::Host;
use crate::{Credential, CredentialError, ErrorKind, Source};

/// A credential is renewed this long before it expires, or halfway there if that is later.
pub(crate) const RENEWAL_MARGIN: Duration = Duration::from_secs(5 * 60);
/// With less time left, it might expire on the way to the provider.
const MIN_TIME_LEFT: Duration = Duration::from_secs(20);
/// One that states no end is fetched again after this long, since another tool may have replaced it.
const UNSTATED_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// How long a credential that still works is used after its renewal has failed.
const RENEWAL_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Cache(Mutex<Vec<(Source, SharedEntry)>>);

/// Its lock makes all sessions wait for one fetch.
type SharedEntry = Arc<tokio::sync::Mutex<Entry>>;

#[derive(Default)]
struct Entry {
    /// With the time to renew it.
    credential: Option<(Credential, SystemTime)>,
    failure: Option<(CredentialError, Instant)>,
}

impl Cache {
    /// `rejected` is a credential that the provider has just refused. The source is then asked again, and may return
    /// the same one.
    pub async fn get(
        &self,
        source: &Source,
        env: &Arc<Environment>,
        rejected: Option<&Credential>,
    ) -> Result<Credential, CredentialError> {
        let (asked_at, entry) = (Instant::now(), self.entry(source));
        let mut entry = entry.lock().await;
        let is_usable = |it: &Credential| {
            it.outlasts(MIN_TIME_LEFT) && rejected.is_none_or(|rejected| rejected.secrets() != it.secrets())
        };
        if let Some((credential, renew_at)) = &entry.credential
            && is_usable(credential)
            && SystemTime::now() < *renew_at
        {
            return Ok(credential.clone());
        }
        // Whoever waited for a fetch that failed does not queue up to repeat it.
        if let Some((error, _)) = entry.failure.as_ref().filter(|(_, failed_at)| *failed_at > asked_at) {
            return Err(error.clone());
        }
        let mut error = match source.fetch(&Host::new(env.clone()), rejected).await {
            Ok(credential) => {
                credential.secrets().iter().for_each(Secret::mask_everywhere);
                entry.credential = Some((credential.clone(), renewal_time(source, &credential)));
                return Ok(credential);
            }
            Err(error) => error,
        };
        if error.kind == ErrorKind::Unclear && entry.credential.is_some() {
            error.kind = ErrorKind::Outage;
        }
        if let Some((credential, renew_at)) = &mut entry.credential
            && error.is_transient()
            && is_usable(credential)
        {
            *renew_at = SystemTime::now() + RENEWAL_PAUSE;
            return Ok(credential.clone());
        }
        entry.failure = Some((error.clone(), Instant::now()));
        Err(error)
    }

    fn entry(&self, source: &Source) -> SharedEntry {
        let mut entries = self.0.lock();
        if let Some((_, entry)) = entries.iter().find(|(known, _)| known == source) {
            return entry.clone();
        }
        let entry = SharedEntry::default();
        entries.push((source.clone(), entry.clone()));
        entry
    }
}

fn renewal_time(source: &Source, credential: &Credential) -> SystemTime {
    let now = SystemTime::now();
    match credential.expires_at.map(|end| end.duration_since(now).unwrap_or_default()) {
        // Its file is the cache, and a log-out or a new log-in must count at once.
        _ if *source == Source::ChatGpt => SystemTime::UNIX_EPOCH,
        Some(left) => now + left - RENEWAL_MARGIN.min(left / 2),
        None => now + UNSTATED_LIFETIME,
    }
}
