//! An `[mcp_servers.NAME]` table.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use musher_policy::secret::is_secret_name;
use musher_protocol::{McpOAuth, McpServer, McpTransport, References, Secret, mcp_server_name};
use serde_json::Value;
use url::Url;

use super::variables::Scope;
use crate::{
    Env,
    json::text_of,
    keys::{Config, McpOAuthTable, McpServerTable, OAuthTable},
    merged::Merged,
    shape::is_url,
};

/// A server as it is written, be it usable or not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServerEntry {
    /// Its key under `mcp_servers`.
    pub name: String,
    /// Its program or its URL's host. Arguments and the rest of a URL may hold a key.
    pub target: String,
    /// The file that defines it, unless `--set` does.
    pub file: Option<PathBuf>,
    /// Whether it is turned on.
    pub is_enabled: bool,
}

pub(crate) fn entries(config: &Config, merged: &Merged) -> Vec<ServerEntry> {
    let entry = |(name, table): (&String, &McpServerTable)| {
        let origin = merged.definitions.get(&["mcp_servers", name])?;
        let url = table.url.as_deref().and_then(|url| Url::parse(url).ok());
        let program = table.command.as_deref().and_then(|it| it.split_whitespace().next());
        let target = url.map(|url| url.origin().ascii_serialization()).or(program.map(Into::into));
        Some(ServerEntry {
            name: name.clone(),
            target: target.unwrap_or_default(),
            file: origin.file.as_deref().map(Into::into),
            is_enabled: table.enabled,
        })
    };
    config.mcp_servers.iter().filter_map(entry).collect()
}

/// The variables from which the servers' secret settings are made, where their own names do not
/// show that they are secret.
pub(crate) fn disguised_secrets(config: &Config, env: &Env, project: &Path) -> Vec<String> {
    let used = RefCell::new(Vec::<String>::new());
    let variable = |name: &str| {
        let value = env.get(name).unwrap_or_default();
        // A secret's file may be in `${HOME}`, and its name may hold `${USER}`.
        let is_common = value.starts_with('/') || name == "USER";
        used.borrow_mut().extend((!is_common && !is_secret_name(name)).then(|| name.into()));
        Some(value.to_owned())
    };
    for table in config.mcp_servers.values() {
        let named = table.headers.iter().chain(&table.env).map(|(name, it)| (&**name, text_of(it)));
        let query = table.url.iter().flat_map(|url| url.split(['?', '&']).skip(1));
        let query = query.filter_map(|it| it.split_once('=')).map(|(name, it)| (name, it.into()));
        let secrets = named.chain(query).filter(|(name, _)| is_secret_name(name));
        let client_secret = table.oauth.as_ref().and_then(|oauth| oauth.client_secret.clone());
        for text in secrets.map(|(_, text)| text).chain(client_secret) {
            _ = References { project, variable: &variable }.expand(&text);
        }
    }
    used.into_inner()
}

pub(crate) fn build(
    name: &str,
    table: &McpServerTable,
    scope: &Scope,
) -> Result<McpServer, String> {
    if name.is_empty() || name != mcp_server_name(name) {
        return Err("a name has only letters, digits, `-` and single `_` inside; rename it".into());
    }
    let transport = match (&table.command, &table.url) {
        (Some(command), None) => table.stdio(command, scope)?,
        (None, Some(url)) => table.http(url, scope)?,
        (Some(_), Some(_)) => return Err("it has both a command and a url; keep one".into()),
        (None, None) => return Err("it has no command and no url; add one".into()),
    };
    Ok(McpServer { name: name.into(), transport, timeout_s: table.timeout_s })
}

impl McpServerTable {
    fn stdio(&self, command: &str, scope: &Scope) -> Result<McpTransport, String> {
        if !self.headers.is_empty() || self.oauth.is_some() {
            return Err("headers and oauth go with a url, not a command; remove them".into());
        }
        let (command, args) = command_line(command, &self.args, scope)?;
        Ok(McpTransport::Stdio { command, args, env: environment(&self.env, scope)? })
    }

    fn http(&self, url: &str, scope: &Scope) -> Result<McpTransport, String> {
        if !self.args.is_empty() {
            return Err("args go with a command, not a url; remove them".into());
        }
        let url = scope.expand(url.trim())?;
        if !is_url(&url) {
            return Err("its url must start with http:// or https://, and have no spaces".into());
        }
        let headers = secrets(&self.headers, is_header_name, scope)?;
        headers.iter().try_for_each(|(name, value)| check_header(name, value.expose()))?;
        let oauth = self.oauth.as_ref().map(|oauth| oauth.settings(scope)).transpose()?;
        Ok(McpTransport::Http { url, headers, oauth })
    }
}

impl McpOAuthTable {
    fn settings(&self, scope: &Scope) -> Result<McpOAuth, String> {
        let Self { redirect_uri, scopes, token_url, device_url, authorize_url, .. } = self.clone();
        let expand = |text: &Option<String>| text.as_deref().map(|it| scope.expand(it)).transpose();
        let (client_id, client_secret) = (expand(&self.client_id)?, expand(&self.client_secret)?);
        if client_id.is_none() && client_secret.is_some() {
            return Err("its oauth table has no client_id; add one".into());
        }
        let has_endpoints = token_url.is_some() || device_url.is_some() || authorize_url.is_some();
        let named = OAuthTable {
            client_id: client_id.clone(),
            token_url,
            device_url,
            authorize_url,
            scopes: scopes.clone(),
        };
        let endpoints = has_endpoints.then(|| named.settings().map(Box::new)).transpose()?;
        let client_secret = client_secret.map(Secret::new);
        Ok(McpOAuth { client_id, client_secret, redirect_uri, scopes, endpoints })
    }
}

fn is_header_name(name: &str) -> bool {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    !name.is_empty() && name.chars().all(is_token)
}

pub(crate) fn check_header(name: &str, value: &str) -> Result<(), String> {
    if !is_header_name(name) {
        // It may be `NAME: secret`, so it is not repeated.
        return Err("a name in its headers is not valid; write only the name".into());
    }
    if value.contains(|c: char| c.is_control() || (c.is_whitespace() && c != ' ')) {
        return Err(format!("the header {name} must be one line with only plain spaces"));
    }
    Ok(())
}

/// The program and all of its arguments.
pub(super) fn command_line(
    command: &str,
    args: &[Value],
    scope: &Scope,
) -> Result<(String, Vec<String>), String> {
    let mut words = words_of(command, scope)?;
    let program = scope.program(&words.remove(0))?;
    if program.trim().is_empty() {
        return Err("its command is empty; name a program".into());
    }
    for argument in args {
        words.push(scope.expand(&text_of(argument))?);
    }
    Ok((program, words))
}

pub(super) fn environment(
    table: &BTreeMap<String, Value>,
    scope: &Scope,
) -> Result<Vec<(String, Secret)>, String> {
    secrets(table, |name| !name.is_empty() && !name.contains(['=', '\0']), scope)
}

/// At least one word. Cursor's files often have a whole command line in `command`. It is split
/// before variables are filled in, so their spaces split nothing.
fn words_of(command: &str, scope: &Scope) -> Result<Vec<String>, String> {
    let whole = scope.expand(command.trim())?;
    if !command.trim().contains(' ') || Path::new(&scope.program(&whole)?).is_file() {
        return Ok(vec![whole]);
    }
    if command.contains(['"', '\'', '\\', '|', '&', ';', '<', '>']) {
        return Err("no shell reads its command; name one program, and put the rest in args".into());
    }
    command.split_whitespace().map(|word| scope.expand(word)).collect()
}

fn secrets(
    table: &BTreeMap<String, Value>,
    is_name: impl Fn(&str) -> bool,
    scope: &Scope,
) -> Result<Vec<(String, Secret)>, String> {
    let pair = |(name, value): (&String, _)| match is_name(name) {
        true => Ok((name.clone(), Secret::new(scope.expand(&text_of(value))?))),
        // It may be `NAME=secret`, so it is not repeated.
        false => Err("a name in its env or headers is not valid; write only the name".to_owned()),
    };
    table.iter().map(pair).collect()
}
