mod attaching;
mod buffers;
mod concurrency;
mod crashes;
mod editing;
mod encodings;
mod fidelity;
mod reading;
mod rights;

use serde_json::{Value, json};

fn read(path: &str) -> Value {
    json!({"path": path})
}

fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_string": old, "new_string": new})
}
