//! The search tools that Anthropic, OpenAI and Google run for their models.
//!
//! A search is a request of its own, which holds only the query. So the agent's history stays
//! valid for every other model, and rules and hooks see the search as they see any call.

use std::sync::Arc;

use musher_protocol::{
    Api, Cost, Dialect, Effort, Endpoint, Found, Message, ModelRequest, Page, Platform, Profile,
    Reply, Sampling,
};
use serde_json::Value;

use super::{list, page, text};

const INSTRUCTIONS: &str = "Search the web for the user's query, once if that is enough. Then say \
    in at most 200 words what the results show, and cite them. Add nothing from memory.";
/// Pages that are kept of one reply, repeats included.
const MAX_PAGES: usize = 200;
/// What Anthropic and OpenAI charge for a search, on top of the tokens.
const FEE_USD: f64 = 0.01;
/// What Google charges. It depends on the model and on a free quota.
const GOOGLES_FEE_USD: f64 = 0.014;

/// What one search request has found so far.
#[derive(Debug, Default)]
pub struct VendorSearch {
    cited: Vec<Page>,
    listed: Vec<Page>,
    searches: usize,
    is_googles: bool,
    error: Option<String>,
}

impl VendorSearch {
    /// Whether the vendor behind `endpoint` has a search tool.
    pub fn is_offered_by(endpoint: &Endpoint) -> bool {
        endpoint.access.platform != Some(Platform::Bedrock)
            && matches!(
                (endpoint.dialect, endpoint.api),
                (Dialect::Anthropic, Api::Anthropic)
                    | (Dialect::Openai, Api::OpenaiResponses)
                    | (Dialect::Gemini, Api::Gemini)
            )
    }

    /// What to send to an endpoint that [searches](musher_protocol::Access::searches).
    pub fn request(query: &str) -> ModelRequest {
        let sampling = Sampling { reasoning_effort: Some(Effort::Low), ..Sampling::default() };
        let profile = Profile { system: INSTRUCTIONS.into(), sampling, ..Profile::default() };
        let messages = vec![Arc::new(Message::user(query))];
        ModelRequest { profile: Arc::new(profile), messages, keeps_cache: false }
    }

    /// Takes what an event of the reply says of searches. No two formats share a field for that.
    pub fn note(&mut self, event: &Value) {
        self.note_anthropics(event);
        if event["type"] == "response.output_item.done" {
            self.note_openais(&event["item"]);
        }
        self.note_googles(&event["candidates"][0]["groundingMetadata"]);
        self.cited.truncate(MAX_PAGES);
        self.listed.truncate(MAX_PAGES);
    }

    fn note_anthropics(&mut self, event: &Value) {
        if event["content_block"]["type"] == "web_search_tool_result" {
            match &event["content_block"]["content"] {
                Value::Array(results) => {
                    self.searches += 1;
                    self.listed.extend(results.iter().map(|it| page(it, "")));
                }
                failure => self.error = Some(text(&failure["error_code"])),
            }
        }
        if event["delta"]["type"] == "citations_delta" {
            self.cited.push(page(&event["delta"]["citation"], "cited_text"));
        }
    }

    fn note_openais(&mut self, item: &Value) {
        let is_search = item["action"]["type"].as_str().is_none_or(|action| action == "search");
        if item["type"] == "web_search_call" && is_search && item["status"] != "failed" {
            self.searches += 1;
            self.listed.extend(list(&item["action"]["sources"]).iter().map(|it| page(it, "")));
        }
        let citations = list(&item["content"]).iter().flat_map(|part| list(&part["annotations"]));
        self.cited.extend(citations.map(|it| page(it, "")));
    }

    fn note_googles(&mut self, grounding: &Value) {
        let chunks = list(&grounding["groundingChunks"]);
        let searches = list(&grounding["webSearchQueries"]).len().max(chunks.len().min(1));
        self.is_googles |= searches > 0;
        self.searches = self.searches.max(searches);
        let pages =
            chunks.iter().map(|it| Page { url: text(&it["web"]["uri"]), ..page(&it["web"], "") });
        self.cited.extend(pages);
    }

    /// What `reply` cost with its searches. A plan that has no price for tokens has none for those.
    pub fn cost(&self, reply: &Reply) -> Cost {
        let fee = if self.is_googles { GOOGLES_FEE_USD } else { FEE_USD } * self.searches as f64;
        let usd = reply.cost.usd.map(|usd| if usd > 0.0 { usd + fee } else { usd });
        Cost { usd, is_estimate: reply.cost.is_estimate || self.is_googles }
    }

    /// An answer from the model's memory is no result.
    pub fn finish(self, reply: &Reply) -> Result<Found, String> {
        match (self.searches, self.error) {
            (0, Some(code)) => Err(format!("the provider's search answered `{code}`")),
            (0, None) => Err("the provider made no search".into()),
            _ => Ok(Found {
                pages: [self.cited, self.listed].concat(),
                summary: reply.message.text(),
            }),
        }
    }
}
