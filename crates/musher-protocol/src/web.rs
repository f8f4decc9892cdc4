//! Searching the web.

use serde::Deserialize;

use crate::Secret;

/// The tool that searches the web.
pub const WEB_SEARCH: &str = "web_search";

/// The API of a search service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the service of that name")]
pub enum SearchApi {
    Searxng,
    Brave,
    Tavily,
}

/// A search service and everything needed to reach it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SearchService {
    /// What it speaks.
    pub api: SearchApi,
    /// The URL before the API's own path.
    pub base_url: String,
    /// The variable that holds its key, and that key.
    pub key: Option<(String, Secret)>,
}

/// What a search gave. All of it is strangers' text, of any length.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Found {
    /// The pages, best first.
    pub pages: Vec<Page>,
    /// What a model that did the search made of them, or nothing.
    pub summary: String,
}

/// One result of a search.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Page {
    /// Its title, or nothing.
    pub title: String,
    /// Its address.
    pub url: String,
    /// A passage from it, or nothing.
    pub excerpt: String,
}
