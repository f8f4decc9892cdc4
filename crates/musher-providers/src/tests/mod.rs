mod backoff;
mod bodies;
mod caching;
mod complaints;
mod fetching;
mod histories;
mod media;
mod omissions;
mod schemas;
mod search;
mod settings;
mod streams;
mod truncation;
mod wire;

#[track_caller]
fn assert_says(error: &musher_protocol::ModelError, text: &str) {
    assert!(error.message.contains(text), "`{text}` is missing from: {error}");
}
