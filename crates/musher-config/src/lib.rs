//! Settings, trust, providers and the model catalogue. Internal to Musher; no stable API.
//!
//! Everything here is synchronous, and reads variables only from an [`Env`].

mod catalogue;
mod claude;
mod cloud_files;
mod clouds;
mod env;
mod error;
mod extensions;
mod files;
mod gateways;
mod grants;
mod home;
mod json;
mod json_schema;
mod keys;
mod layer;
mod listing;
mod logins;
mod lookalikes;
mod mcp_json;
mod merged;
mod models;
mod presets;
mod project;
mod providers;
mod reader;
mod reference;
mod remembered;
mod search;
mod server_file;
mod settings;
mod shape;
mod survey;
mod trust;
mod unlisted;
mod unused;

pub use catalogue::refresh_catalogue;
pub use env::Env;
pub use error::ConfigError;
pub use extensions::ServerEntry;
pub use grants::{load_grants, save_grants};
pub use home::Home;
pub use json_schema::json_schema;
pub use listing::{CatalogueEntry, ProviderEntry};
pub use reference::reference;
pub use remembered::{forget_prompts, load_prompts, remember_model, remember_prompt};
pub use search::Search;
pub use server_file::{NewServer, ServerFile};
pub use settings::{Overrides, Settings};
pub use trust::{Trust, TrustState};
pub use unused::Unused;
