//! Lists where a value differs from a schema, within a bound on the work.
//!
//! The verdict alone is cheap, but a list follows every branch anew, and so can double with each level. The validator
//! cannot be told to stop, so each branching gets a keyword that meters it and unwinds past the bound.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jsonschema::{Keyword, ValidationError, ValidationOptions};
use serde_json::Value;

const MAX_LISTED: usize = 8;
const MAX_BRANCHES: usize = 50_000;
const METER: &str = "x-sprag-meter";
const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// In words for a model or a person. `None` if that is too much work.
pub(super) fn list(options: ValidationOptions<'_>, schema: &Value, value: &Value) -> Option<String> {
    let (mut metered, taken) = (schema.clone(), Arc::new(AtomicUsize::new(0)));
    add_meters(&mut metered);
    let options = options.with_keyword(METER, move |_, branches, _| {
        Ok(Box::new(Meter { branches: branches.as_u64().unwrap_or(0) as usize, taken: taken.clone() }))
    });
    let validator = options.build(&metered).ok()?;
    let describe = |error: ValidationError<'_>| match error.instance_path().as_str() {
        "" => format!("{:.300}", error.to_string()),
        path => format!("at {path:.100}: {:.300}", error.to_string()),
    };
    let list = || validator.iter_errors(value).take(MAX_LISTED).map(describe).collect::<Vec<_>>().join("; ");
    catch_unwind(AssertUnwindSafe(list)).ok()
}

fn add_meters(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(add_meters),
        Value::Object(fields) => {
            // These hold values, not schemas.
            let inner = fields.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "const" | "enum"));
            inner.for_each(|(_, field)| add_meters(field));
            let is_schema = |branch: &&Value| branch.is_object();
            let branches = BRANCHING.iter().filter_map(|key| fields.get(*key)?.as_array()).flatten().filter(is_schema);
            let references = fields.get("$ref").filter(|target| target.is_string());
            if let branches @ 1.. = branches.chain(references).count() {
                fields.insert(METER.into(), branches.into());
            }
        }
        _ => {}
    }
}

struct Meter {
    branches: usize,
    taken: Arc<AtomicUsize>,
}

impl<'i> Keyword<'i> for Meter {
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.taken.fetch_add(self.branches, Ordering::Relaxed) > MAX_BRANCHES {
            resume_unwind(Box::new(()));
        }
        Ok(())
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        self.validate(instance).is_ok()
    }
}
