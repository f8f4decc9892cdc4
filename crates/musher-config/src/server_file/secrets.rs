//! Keeps a server's secrets out of a file that is meant to be committed.

use musher_policy::secret::{is_key, is_secret_name, is_stand_in, password_in};
use toml::{Table, Value};

/// Puts `${VARIABLE}` in place of each secret in the table of `server`. Gives those variables.
pub(super) fn refer_to_variables(server: &str, table: &mut Table) -> Vec<String> {
    let mut scrubber = Scrubber { server, variables: Vec::new() };
    for (key, value) in table {
        match value {
            Value::String(text) => scrubber.scrub("", text, false),
            Value::Table(named) => {
                for (name, value) in named {
                    if let Value::String(text) = value {
                        scrubber.scrub(name, text, key == "env");
                    }
                }
            }
            Value::Array(words) => {
                let mut flag = String::new();
                for word in words {
                    let Value::String(word) = word else { continue };
                    let is_flag = word.starts_with('-');
                    scrubber.scrub(if is_flag { "" } else { &flag }, word, false);
                    flag =
                        if is_flag && !word.contains('=') { word.clone() } else { String::new() };
                }
            }
            _ => {}
        }
    }
    scrubber.variables
}

struct Scrubber<'a> {
    server: &'a str,
    variables: Vec<String>,
}

impl Scrubber<'_> {
    /// `text` is the value of the header, flag or variable `name`.
    fn scrub(&mut self, name: &str, text: &mut String, is_variable: bool) {
        let original = text.clone();
        for (label, secret) in secrets_in(name, &original) {
            if secret.contains("${") || is_stand_in(secret) || !text.contains(secret) {
                continue;
            }
            let is_own = is_variable && secret == original;
            let variable = if is_own { name.into() } else { self.new_variable(label) };
            // The last match, because a short secret may also stand in the name before it.
            let start = text.rfind(secret).unwrap_or_default();
            text.replace_range(start..start + secret.len(), &format!("${{{variable}}}"));
            self.variables.push(variable);
        }
    }

    fn new_variable(&self, label: &str) -> String {
        let label = if label.eq_ignore_ascii_case("authorization") { "token" } else { label };
        let name = format!("mcp {} {label}", self.server).to_ascii_uppercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut variable = Vec::from_iter(words).join("_");
        if self.variables.contains(&variable) {
            variable += &format!("_{}", self.variables.len() + 1);
        }
        variable
    }
}

/// Each secret in a value, with what it is called.
fn secrets_in<'a>(name: &'a str, value: &'a str) -> Vec<(&'a str, &'a str)> {
    let without_scheme = |value: &'a str| {
        let is_scheme = |word: &str| ["bearer", "basic", "token"].contains(&&*word.to_lowercase());
        value.trim().split_once(' ').filter(|it| is_scheme(it.0)).map_or(value, |it| it.1).trim()
    };
    let is_secret = |name: &str| is_secret_name(name) || name.eq_ignore_ascii_case("cookie");
    if is_secret(name) && !value.starts_with(['/', '~']) {
        return vec![(name, without_scheme(value))];
    }
    // A URL's query, `--flag=VALUE`, `NAME=VALUE`, or a header that is an argument.
    let fields = value.split(['?', '&']).filter_map(|field| field.split_once(['=', ':']));
    let named = fields.filter(|(name, value)| is_secret(name) && !value.starts_with('/'));
    let keys = value.split(['/', '?', '&', '=', ' ']).filter(|word| is_key(word));
    let named = named.map(|(name, value)| (name, without_scheme(value)));
    let password = password_in(value).map(|password| ("password", password));
    named.chain(password).chain(keys.map(|key| ("key", key))).collect()
}
