//! Searching the web: at a search service, or with a model vendor's own tool.

mod service;
mod vendor;

use musher_protocol::Page;
use serde_json::Value;

pub use self::vendor::VendorSearch;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// A result, of which vendors name only the excerpt differently.
fn page(result: &Value, excerpt: &str) -> Page {
    let [title, url, excerpt] = ["title", "url", excerpt].map(|field| text(&result[field]));
    Page { title, url, excerpt }
}
