//! The servers in `.mcp.json` and `.cursor/mcp.json`, as settings under `mcp_servers`.
//!
//! These files belong to other programs, so nothing in them is an error.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use musher_protocol::{
    limits::MAX_CHECK_S,
    mcp_server_name,
    text::{headline, nearest},
};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    files::{Lines, read_text},
    json::plain_json,
    layer::{Layer, Origin, Setting, dotted, left_out},
    shape,
};

/// Keys that have no bearing on how a server runs here.
const HARMLESS_KEYS: [&str; 6] =
    ["type", "transport", "name", "description", "autoApprove", "alwaysAllow"];
const KEYS: [&str; 5] = ["command", "args", "env", "url", "headers"];

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) fn read(path: &Path) -> Layer {
    let mut layer = Layer::default();
    let text = match read_text(path) {
        Ok(text) => plain_json(&text.unwrap_or_default()),
        Err(error) => return Layer { warnings: vec![error.to_string()], ..layer },
    };
    let file = Some(path.into());
    let servers = servers_in(&text).unwrap_or_else(|(line, cause)| {
        let origin = Origin { file: file.clone(), line };
        layer.warnings.push(format!("{origin}: its servers are left out: {cause}"));
        Object::new()
    });
    let (lines, mut names) = (Lines::of(&text), BTreeSet::new());
    for (name, entry) in servers {
        // A raw value is a slice of the text.
        let line = lines.at(entry.get().as_ptr().addr() - text.as_ptr().addr());
        let origin = Origin { file: file.clone(), line };
        let key = ["mcp_servers", &mcp_server_name(&name)];
        let converted = match names.insert(key[1].to_owned()) {
            true => convert(entry, key, &origin),
            false => Err(format!("another server is already called {}; rename one", key[1])),
        };
        match converted {
            Ok(Layer { settings, warnings }) => {
                layer.settings.extend(settings);
                layer.warnings.extend(warnings);
            }
            Err(cause) => layer.warnings.push(left_out(&origin, &[key[0], &name], &cause)),
        }
    }
    layer.settings.sort_by(|a, b| a.key.cmp(&b.key));
    layer
}

/// The one server `name`, whose `entry` stands somewhere in `file`.
pub(crate) fn read_entry(file: &Path, name: &str, entry: &Value) -> Layer {
    let origin = Origin { file: Some(file.into()), line: 1 };
    let key = ["mcp_servers", &mcp_server_name(name)];
    let raw = serde_json::value::to_raw_value(entry).map_err(|error| error.to_string());
    raw.and_then(|raw| convert(&raw, key, &origin)).unwrap_or_else(|cause| Layer {
        warnings: vec![left_out(&origin, &key, &cause)],
        ..Layer::default()
    })
}

/// The entries by name, or the line and cause of a problem. A message never quotes a value.
fn servers_in(text: &str) -> Result<Object<'_>, (usize, String)> {
    if text.trim().is_empty() {
        return Ok(Object::new());
    }
    let misshapen = || (1, r#"write them as {"mcpServers": {"NAME": {...}}}"#.to_owned());
    let root: Object = serde_json::from_str(text).map_err(|error| match error.is_data() {
        true => misshapen(),
        false => (error.line(), format!("correct the JSON: {error}")),
    })?;
    let is_wrapper =
        |key: &str| matches!(&*key.to_ascii_lowercase(), "mcpservers" | "mcp_servers" | "servers");
    match root.iter().find(|(key, _)| is_wrapper(key)) {
        Some((_, servers)) => serde_json::from_str(servers.get()).map_err(|_| misshapen()),
        // Claude Code's plugins leave the wrapper out.
        None if root.values().all(|entry| entry.get().starts_with('{')) => Ok(root),
        None => Err(misshapen()),
    }
}

pub(crate) fn convert(
    entry: &RawValue,
    entry_key: [&str; 2],
    origin: &Origin,
) -> Result<Layer, String> {
    let mut entry: Map<String, Value> = serde_json::from_str(entry.get())
        .map_err(|_| "write it as an object with a command or a url")?;
    entry.retain(|_, value| !value.is_null());
    let switches = [entry.remove("disabled"), entry.remove("enabled")];
    if switches[0] == Some(true.into()) || switches[1] == Some(false.into()) || is_musher(&entry) {
        return Ok(Layer::default());
    }
    if switches.iter().flatten().any(|switch| !switch.is_boolean()) {
        return Err("`disabled` and `enabled` must be true or false, without quotes".into());
    }
    check_transport(&entry)?;
    let mut layer = Layer::default();
    for (key, value) in entry {
        let (key, value) = match (&*key, value.as_f64()) {
            ("serverUrl", _) => ("url", value),
            ("timeout", Some(ms)) if ms >= 1000.0 => {
                ("timeout_s", (ms / 1000.0).min(MAX_CHECK_S).into())
            }
            (key, _) if KEYS.contains(&key) => (key, value),
            (key, _) if HARMLESS_KEYS.contains(&key) => continue,
            (key, _) => {
                let (entry, fix) = (dotted(&entry_key), fix_for(key));
                let key = headline(key, 40);
                layer.warnings.push(format!("{origin}: `{key}` of {entry} has no effect; {fix}"));
                continue;
            }
        };
        let path = [entry_key[0], entry_key[1], key];
        let Some(declared) = shape::declaration(&path) else { continue };
        let value = toml::Value::try_from(value)
            .map_err(|_| format!("`{key}` has a null or too large a number; remove it"))?;
        let value = shape::check(declared.shape, value)
            .map_err(|wanted| format!("`{key}` must be {wanted}"))?;
        let setting = Setting::new(&path, value);
        if setting.has_invalid_text() {
            return Err(format!("`{key}` is not valid text; save the file as UTF-8"));
        }
        layer.settings.push(Setting { origin: origin.clone(), ..setting });
    }
    Ok(layer)
}

/// Whether it is `musher mcp`, which is listed for the file's own program. Through it an agent could
/// start sessions that none of its limits reach.
fn is_musher(entry: &Map<String, Value>) -> bool {
    let command = entry.get("command").and_then(Value::as_str).unwrap_or_default();
    let mut words = command.split_whitespace();
    let args = entry.get("args").and_then(Value::as_array).into_iter().flatten();
    words.any(|word| word.rsplit(['/', '}']).next() == Some("musher"))
        && words.chain(args.filter_map(Value::as_str)).any(|word| word == "mcp")
}

fn check_transport(entry: &Map<String, Value>) -> Result<(), String> {
    if !["command", "url", "serverUrl"].iter().any(|key| entry.contains_key(*key)) {
        return Err("it has no command and no url; add one".into());
    }
    let kind = entry.get("type").or(entry.get("transport")).and_then(Value::as_str);
    match kind.map(|kind| kind.to_ascii_lowercase().replace(['-', '_'], "")).as_deref() {
        None | Some("stdio" | "http" | "streamablehttp") => Ok(()),
        Some("sse") => Err("Musher does not speak the old SSE transport; set \"type\": \"http\" \
                            and the server's streamable HTTP url, which often ends in /mcp"
            .into()),
        Some(_) => Err("its type must be \"stdio\" or \"http\"".into()),
    }
}

fn fix_for(key: &str) -> String {
    match (key, nearest(key, KEYS)) {
        ("oauth" | "auth", _) => "give the server an oauth table in config.toml".into(),
        ("envFile", _) => "export the variables, and name them in `env`".into(),
        ("headersHelper", _) => "write `headers`, with ${VARIABLE} for secrets".into(),
        ("timeout", _) => "give it in milliseconds, from 1000".into(),
        (_, Some(near)) => format!("did you mean `{near}`?"),
        (_, None) => "remove it".into(),
    }
}
