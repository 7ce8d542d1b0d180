//! Collects the values to mask while variables are read.

use sprag_core::Pattern;

use super::{names, values, words};

#[derive(Default)]
pub(super) struct Scan {
    pub patterns: Vec<Pattern>,
    /// The names, as of a project or a database, that variables without a secret hold. A password that repeats one is
    /// masked only beside its own name.
    pub public: Vec<String>,
}

impl Scan {
    /// A variable in a file, where any long random value counts. `label` is what stands before the value there.
    pub(super) fn add(&mut self, name: &str, label: &str, value: &str) {
        self.patterns.extend(values::embedded(value));
        let is_random = || values::looks_random(value) && !value.contains([' ', ':']) && !values::is_path(value);
        if values::is_secret(name, value) || is_random() && !names::marks_plain(name) {
            let decoded = value.replace("\\n", "\n").replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
            self.patterns.extend(values::patterns(label, value, ""));
            self.patterns.extend(values::named(name, &decoded));
        } else {
            self.add_public(value);
        }
    }

    pub(super) fn add_public(&mut self, value: &str) {
        if values::is_distinctive(value) && words::is_name(value) {
            self.public.push(value.into());
        }
    }
}
