//! What models.dev says of models.
//!
//! Only [`refresh_models`] downloads it. It is kept as one file for each provider, read when a model is looked up.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sprag_config::{ConfigError, CostSettings, Environment, http_client};
use sprag_core::{repair_surrogates, root_cause};
use url::Url;

use crate::known_models::CHECKED_ON;
use crate::price::Pricing;

const URL_VARIABLE: &str = "SPRAG_MODELS_URL";
const USUAL_URL: &str = "https://models.dev/api.json";
const MAX_DOWNLOAD_BYTES: usize = 64 << 20;
/// More than usual, since the list keeps growing and is never held as a tree.
const MAX_DOWNLOAD_VALUES: usize = 4 * sprag_core::MAX_JSON_VALUES;
const DOWNLOAD_WAIT: Duration = Duration::from_secs(60);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum RefreshError {
    #[error("{URL_VARIABLE} is not an HTTP URL; write it like {USUAL_URL}")]
    BadUrl,
    #[error(
        "cannot get the list of models from {origin}: {}; try again, or set {URL_VARIABLE} to a copy",
        root_cause(&**cause)
    )]
    Download { origin: String, cause: BoxError },
    #[error("cannot write to {folder}: {cause}")]
    Save { folder: PathBuf, cause: io::Error },
    #[error(transparent)]
    Config(#[from] ConfigError),
}

/// One provider's part of the list.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    file: Option<PathBuf>,
    read: OnceLock<Listed<ListedModel>>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Listed<M> {
    /// The base URL at which the prices hold.
    pub api: Option<String>,
    /// The date of the built-in tables in the program that downloaded it, which it is newer than.
    newer_than: Option<String>,
    pub models: BTreeMap<String, M>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct ListedModel {
    pub name: Option<String>,
    pub reasoning: Option<bool>,
    tool_call: Option<bool>,
    #[serde(default)]
    pub limit: Limit,
    modalities: Option<Modalities>,
    cost: Option<Cost>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Limit {
    pub context: Option<u64>,
    pub input: Option<u64>,
    pub output: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Modalities {
    input: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Cost {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    context_over_200k: Option<Box<Cost>>,
}

impl Listing {
    pub(crate) fn of(provider: &str, env: &Environment) -> Self {
        Self { file: folder(env).ok().and_then(|folder| file_in(&folder, provider)), read: OnceLock::new() }
    }

    /// Empty if the file is missing or damaged: the next refresh replaces it.
    pub(crate) fn get(&self) -> &Listed<ListedModel> {
        let read = || serde_json::from_slice(&std::fs::read(self.file.as_ref()?).ok()?).ok();
        self.read.get_or_init(|| read().unwrap_or(Listed { api: None, newer_than: None, models: BTreeMap::new() }))
    }
}

impl<M> Listed<M> {
    pub(crate) fn is_newer_than_built_in(&self) -> bool {
        self.newer_than.as_deref() >= Some(CHECKED_ON)
    }
}

impl ListedModel {
    pub(crate) fn takes_images(&self) -> Option<bool> {
        Some(self.modalities.as_ref()?.input.iter().any(|kind| kind == "image"))
    }

    pub(crate) fn pricing(&self) -> Option<Pricing> {
        let settings = |&Cost { input, output, cache_read, cache_write, .. }: &Cost| {
            let [input, output, cache_read, cache_write] =
                [input, output, cache_read, cache_write].map(|price| price.filter(|price| *price >= 0.0));
            CostSettings { input, output, cache_read, cache_write }
        };
        let cost = self.cost.as_ref()?;
        Pricing::configured(&settings(cost), &cost.context_over_200k.as_deref().map(settings).unwrap_or_default())
    }
}

fn folder(env: &Environment) -> Result<PathBuf, ConfigError> {
    Ok(env.data_dir()?.join("models"))
}

/// `None` for an id that is not fit to be a file's name.
fn file_in(folder: &Path, provider: &str) -> Option<PathBuf> {
    let is_plain = provider.len() <= 100 && provider.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_plain.then(|| folder.join(format!("{provider}.json")))
}

/// Downloads the list, and returns how many models that can call tools it holds. A failed download changes nothing.
pub async fn refresh_models(env: &Environment) -> Result<usize, RefreshError> {
    let url = Url::parse(env.get(URL_VARIABLE).unwrap_or(USUAL_URL)).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(RefreshError::BadUrl)?;
    let failed = |cause| RefreshError::Download { origin: url.origin().ascii_serialization(), cause };
    let mut body = download(env, &url).await.map_err(failed)?;
    if sprag_core::json_values(&body) > MAX_DOWNLOAD_VALUES {
        return Err(failed(format!("it holds over {MAX_DOWNLOAD_VALUES} JSON values").into()));
    }
    let providers = parse(&mut body);
    if providers.is_empty() {
        return Err(failed("the answer is not in the format of models.dev".into()));
    }
    let folder = folder(env)?;
    save(&folder, &providers).map_err(|cause| RefreshError::Save { folder, cause })?;
    Ok(providers.values().map(|listed| listed.models.len()).sum())
}

async fn download(env: &Environment, url: &Url) -> Result<Vec<u8>, BoxError> {
    let cause = reqwest::Error::without_url;
    let client = http_client(env, url)?.timeout(DOWNLOAD_WAIT).build().map_err(cause)?;
    let mut response = client.get(url.clone()).send().await.map_err(cause)?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_DOWNLOAD_BYTES {
            return Err(format!("it is over the limit of {} MiB", MAX_DOWNLOAD_BYTES >> 20).into());
        }
    }
    Ok(body)
}

/// An entry that cannot be read is left out, and spoils no other.
fn parse(body: &mut [u8]) -> BTreeMap<String, Listed<ListedModel>> {
    repair_surrogates(body);
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let providers: BTreeMap<String, &RawValue> = serde_json::from_slice(body).unwrap_or_default();
    let model = |(name, raw): (String, &RawValue)| {
        let model: ListedModel = serde_json::from_str(raw.get()).ok()?;
        (model.tool_call != Some(false)).then_some((name, model))
    };
    let provider = |(id, raw): (String, &RawValue)| {
        let Listed::<&RawValue> { api, models, .. } = serde_json::from_str(raw.get()).ok()?;
        Some((
            id,
            Listed { api, newer_than: Some(CHECKED_ON.into()), models: models.into_iter().filter_map(model).collect() },
        ))
    };
    providers.into_iter().filter_map(provider).collect()
}

fn save(folder: &Path, providers: &BTreeMap<String, Listed<ListedModel>>) -> io::Result<()> {
    for (id, listed) in providers {
        if let Some(file) = file_in(folder, id) {
            sprag_config::write_privately(&file, &serde_json::to_vec(listed)?)?;
        }
    }
    Ok(())
}
