//! `sprag models`

use anyhow::bail;
use sprag_engine::{Catalog, Environment, ModelInfo, chatgpt, refresh_models};

use crate::exit::Exit;
use crate::terminal::{self, DIM, PLAIN};

const HEADING: [&str; 6] = ["MODEL", "WINDOW", "REPLY", "$/M IN", "$/M OUT", "VARIANTS"];
const UNKNOWN: &str = "?";

#[derive(clap::Args)]
pub(crate) struct Models {
    /// Only this provider's, even if it has no key
    provider: Option<String>,
    /// Download the list from models.dev first
    #[arg(long)]
    refresh: bool,
}

pub(crate) async fn run(env: &Environment, args: Models) -> anyhow::Result<Exit> {
    if args.refresh {
        if chatgpt::is_logged_in(env) {
            crate::plan::update_models(env).await;
        }
        let count = refresh_models(env).await?;
        terminal::note(DIM, &format!("Downloaded the details of {count} models."));
    }
    let settings = crate::cwd::settings(env)?;
    settings.warnings.iter().for_each(terminal::warn);
    let catalog = Catalog::new(&settings, env);
    let mut providers = if args.provider.is_some() { catalog.all_providers() } else { catalog.providers() };
    if let Some(wanted) = &args.provider {
        if !providers.iter().any(|provider| provider.id == *wanted) {
            let ids: Vec<_> = providers.iter().map(|provider| provider.id.as_str()).collect();
            bail!("there is no provider {wanted:?}; add it to sprag.json, or use one of: {}", ids.join(", "));
        }
        providers.retain(|provider| provider.id == *wanted);
    } else if providers.is_empty() {
        terminal::note(PLAIN, "No provider has a key yet. After `sprag auth login PROVIDER`, you can use:");
        providers = catalog.all_providers();
    }
    let rows: Vec<_> = providers.iter().flat_map(|provider| &provider.models).map(row).collect();
    if rows.is_empty() {
        terminal::note(PLAIN, "No model is listed. Any that the server offers can be named, as PROVIDER/MODEL.");
    } else {
        terminal::print(&table(rows))?;
    }
    Ok(Exit::Done)
}

fn row(model: &ModelInfo) -> [String; 6] {
    let known = |value: Option<String>| value.unwrap_or_else(|| UNKNOWN.into());
    [
        model.id.to_string(),
        known(model.context_tokens.map(|tokens| tokens.to_string())),
        known(model.output_tokens.map(|tokens| tokens.to_string())),
        known(model.price.map(|price| price.input.to_string())),
        known(model.price.map(|price| price.output.to_string())),
        model.variants.join(","),
    ]
}

fn table(mut rows: Vec<[String; 6]>) -> String {
    rows.insert(0, HEADING.map(String::from));
    let [a, b, c, d, e] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |[model, window, reply, input, output, variants]: &[String; 6]| {
        format!("{model:a$}  {window:>b$}  {reply:>c$}  {input:>d$}  {output:>e$}  {variants}").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
