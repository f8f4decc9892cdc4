//! What a company's gateway wants added to each request: `headers` and `extra_body`.

use std::cell::RefCell;

use musher_policy::secret::{is_key, is_secret_name};
use musher_protocol::{Header, References, Secret};
use serde_json::{Map, Value};

use crate::{extensions::check_header, json::text_of, providers::Provider};

impl Provider<'_> {
    pub(crate) fn headers(&self) -> Result<Vec<Header>, String> {
        self.table.headers.iter().map(|(name, value)| Ok(self.header(name, value)?.0)).collect()
    }

    /// The headers that hold a credential, each with the variables that it was made from.
    pub(crate) fn secret_headers(&self) -> impl Iterator<Item = (Header, Vec<String>)> {
        let headers = self.table.headers.iter();
        headers
            .filter_map(|(name, value)| self.header(name, value).ok())
            .filter(|it| it.0.is_secret)
    }

    fn header(&self, name: &str, value: &Value) -> Result<(Header, Vec<String>), String> {
        let used = RefCell::new(Vec::<String>::new());
        let variable = |name: &str| {
            used.borrow_mut().push(name.into());
            self.env.get(name).map(String::from)
        };
        let references = References { project: &self.settings.project, variable: &variable };
        let value = references.expand(&text_of(value))?;
        check_header(name, &value)?;
        let mut used = used.into_inner();
        // In `${USER}:${TOKEN}`, only one is the credential.
        if used.iter().any(|it| is_secret_name(it)) {
            used.retain(|it| is_secret_name(it));
        }
        let is_secret =
            is_secret_name(name) || is_key(&value) || used.iter().any(|it| is_secret_name(it));
        Ok((Header { name: name.into(), value: Secret::new(value), is_secret }, used))
    }

    pub(crate) fn extra_body(&self) -> Result<Map<String, Value>, String> {
        match &self.table.extra_body {
            Value::Object(fields) => Ok(fields.clone()),
            // The parser's own message may quote a secret.
            Value::String(text) => serde_json::from_str(text).map_err(|error| {
                format!("its extra_body is not a JSON object, at column {}", error.column())
            }),
            _ => Ok(Map::new()),
        }
    }
}
