//! Lists where a value differs from a schema, within a bound on the work.
//!
//! Checking a value is cheap, but listing its mistakes follows every branch anew, and so can double with each level.
//! The validator cannot be told to stop. So each branching is wrapped as `anyOf: [budget, branching]`, where the budget
//! is a keyword that fails while it lasts. Once it is spent every wrapper passes, and nothing more is followed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, ValidationError, ValidationOptions};
use serde_json::{Map, Value, json};

const MAX_LISTED: usize = 8;
const MAX_BRANCHES: usize = 50_000;
/// The validator recurses through each reference and its wrapper, and a long chain of them overflows a usual stack.
const STACK_BYTES: usize = 64 << 20;
const BUDGET: &str = "x-sprag-budget";
const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// In words for a model or a person. `None` if that is too much work.
pub(super) fn list(options: ValidationOptions<'_>, schema: &Value, value: &Value) -> Option<String> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, || list_within_budget(options, schema, value)).ok()?.join().ok()?
    })
}

fn list_within_budget(options: ValidationOptions<'_>, schema: &Value, value: &Value) -> Option<String> {
    let mut schema = schema.clone();
    wrap_branchings(&mut schema);
    let followed = Arc::new(AtomicUsize::new(0));
    let shared = followed.clone();
    let options = options.with_keyword(BUDGET, move |_, branches, _| {
        Ok(Box::new(Budget { branches: branches.as_u64().unwrap_or(0) as usize, followed: shared.clone() }))
    });
    let mut listed = Vec::new();
    options.build(&schema).ok()?.iter_errors(value).for_each(|error| describe(&error, &mut listed));
    (followed.load(Relaxed) <= MAX_BRANCHES).then(|| listed.join("; "))
}

fn describe(error: &ValidationError<'_>, listed: &mut Vec<String>) {
    match (error.kind(), error.instance_path().as_str()) {
        _ if listed.len() == MAX_LISTED => {}
        // Only a wrapper has a branch that fails without an error.
        (ValidationErrorKind::AnyOf { context }, _) if context.first().is_some_and(Vec::is_empty) => {
            context.iter().flatten().for_each(|inner| describe(inner, listed));
        }
        (_, "") => listed.push(format!("{:.300}", error.to_string())),
        (_, path) => listed.push(format!("at {path:.100}: {:.300}", error.to_string())),
    }
}

fn wrap_branchings(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(wrap_branchings),
        Value::Object(fields) => {
            // These hold values, not schemas.
            let inner = fields.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "const" | "enum"));
            inner.for_each(|(_, field)| wrap_branchings(field));
            let (mut wrapped, mut branches) = (Map::new(), 0);
            fields.retain(|key, field| {
                let (count, moved) = match field {
                    Value::Array(items) if BRANCHING.contains(&&**key) => (items.len(), field.take()),
                    Value::String(target) if key == "$ref" => (1, through_wrappers(target).into()),
                    _ => return true,
                };
                branches += count;
                wrapped.insert(key.clone(), moved);
                false
            });
            if !wrapped.is_empty() {
                fields.insert("anyOf".into(), json!([{ BUDGET: branches }, wrapped]));
            }
        }
        _ => {}
    }
}

/// A reference into a branch, such as `#/oneOf/0`, must follow the branch into its wrapper.
fn through_wrappers(reference: &str) -> String {
    let mut segments: Vec<_> = reference.split('/').map(String::from).collect();
    for at in 1..segments.len() {
        if BRANCHING.contains(&&*segments[at - 1]) && segments[at].parse::<usize>().is_ok() {
            segments[at - 1].insert_str(0, "anyOf/1/");
        }
    }
    segments.join("/")
}

struct Budget {
    branches: usize,
    followed: Arc<AtomicUsize>,
}

impl<'i> Keyword<'i> for Budget {
    fn is_valid(&self, _: &'i Value) -> bool {
        self.followed.load(Relaxed) > MAX_BRANCHES
    }

    /// Called only when the wrapper has failed, just before its branches are followed.
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        self.followed.fetch_add(self.branches, Relaxed);
        Ok(())
    }
}
