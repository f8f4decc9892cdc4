//! `musher mcp add`, which also takes the arguments of other agent programs' `mcp add`.

use std::io::{self, Read};

use clap::{Args, Parser, ValueEnum};
use musher_config::NewServer;
use musher_host::task::blocking;
use musher_protocol::is_variable_name;
use serde_json::{Map, Value, json};

use super::{Scope, files};
use crate::{args, context::Context, exit::Failure, output};

const MAX_JSON_BYTES: u64 = 1 << 20;
const EXAMPLES: &str = "\
Examples:
  musher mcp add tracker https://tracker.example/mcp
  musher mcp add docs --env KEY=value -- npx -y docs-server
  musher mcp add '{\"mcpServers\": {\"docs\": {\"command\": \"docs-server\"}}}'";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The server's name; JSON that names its servers needs none
    name: String,
    /// A URL, a command with its arguments, JSON, or `-` for JSON on standard input
    #[arg(trailing_var_arg = true, value_parser = args::text)]
    server: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Default, Args)]
struct Options {
    /// Which settings to change [default: user]
    #[arg(short, long)]
    scope: Option<Scope>,
    /// Set a variable for the command; repeatable
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Send a header to the URL; repeatable
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Send this environment variable as the bearer token
    #[arg(long, value_name = "NAME")]
    bearer_token_env_var: Option<String>,
    /// The OAuth client that you registered, for a service that needs one
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Have the browser return to this port of localhost, at /callback
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    // What other programs need to be told, and Musher can see.
    #[arg(long, hide = true)]
    url: Option<String>,
    #[arg(short, long, alias = "type", hide = true)]
    transport: Option<Transport>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Transport {
    Stdio,
    #[value(alias = "streamable-http")]
    Http,
    Sse,
}

/// What follows a URL or JSON. After a command, the same words would be its arguments.
#[derive(Parser)]
#[command(name = "musher mcp add NAME URL", no_binary_name = true)]
struct Trailing {
    #[command(flatten)]
    options: Options,
}

pub(super) async fn execute(context: &Context, arguments: Arguments) -> Result<(), Failure> {
    let Arguments { name, server: mut words, mut options } = arguments;
    let is_json = |word: &str| word == "-" || word.trim_start().starts_with(['{', '"']);
    if url_of(&name).is_some() {
        return Err(Failure::usage("put a name before the URL: `musher mcp add NAME URL`"));
    }
    let name = if is_json(&name) {
        words.insert(0, name);
        None
    } else {
        Some(name)
    };
    // Claude Code takes several variables after one `--env`.
    let is_assignment =
        |word: &&String| word.split_once('=').is_some_and(|it| is_variable_name(it.0));
    options.env.extend(words.drain(..words.iter().take_while(is_assignment).count()));
    let one = |entry: Value| {
        let entry = entry.as_object().cloned().unwrap_or_default();
        vec![NewServer { name: name.clone().unwrap_or_default(), entry }]
    };
    let (mut servers, later) = match after_dashes(&words) {
        [] if options.url.is_some() => (one(json!({})), Options::default()),
        [] => return Err(Failure::usage("give a URL, a command or JSON after the name")),
        [word, rest @ ..] if url_of(word).is_some() && !context.cwd.join(word).exists() => {
            (one(json!({ "url": url_of(word) })), trailing(rest)?)
        }
        [json, rest @ ..] if is_json(json) => {
            let json = if json == "-" { read_input().await? } else { json.clone() };
            (NewServer::all_in(&json, name.as_deref()).map_err(Failure::usage)?, trailing(rest)?)
        }
        _ if options.transport == Some(Transport::Http) => {
            return Err(Failure::usage("the URL must start with https:// or http://"));
        }
        [command, args @ ..] => {
            (one(json!({ "command": command, "args": after_dashes(args) })), Options::default())
        }
    };
    for server in &mut servers {
        [&options, &later].into_iter().try_for_each(|it| it.apply(&mut server.entry))?;
    }

    let scope = later.scope.or(options.scope).unwrap_or(Scope::User);
    let file = &files(context)?[scope as usize];
    let (names, warnings) = file.add(servers, &context.env).map_err(Failure::usage)?;
    output::print(format!("Added {} to {}.\n", names.join(", "), file.path.display())).await?;
    output::warn(&warnings).await;
    output::tell(match scope {
        Scope::User => "`musher mcp list` shows whether it works, or needs a sign-in.",
        Scope::Project => "Run `musher trust` to allow it, then `musher mcp list` to try it.",
    })
    .await;
    Ok(())
}

/// The URL that `word` means, also if it was typed without a scheme, as in `localhost:3000/mcp`.
fn url_of(word: &str) -> Option<String> {
    let authority = word.split(['/', '?']).next().unwrap_or_default();
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(authority, |(host, _)| host);
    let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphabetic());
    // Without a path, `server.py` would be a domain.
    let is_domain = authority != word
        && host.rsplit_once('.').is_some_and(|(name, ending)| !name.is_empty() && is_word(ending));
    let is_here = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"].contains(&host);
    match word.split_once("://") {
        Some((scheme, rest)) if is_word(scheme) => {
            Some(format!("{}://{rest}", scheme.to_lowercase()))
        }
        _ if !host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c)) => None,
        _ if is_here && host != word => Some(format!("http://{word}")),
        _ => (with_port.is_some() || is_domain).then(|| format!("https://{word}")),
    }
}

fn after_dashes(words: &[String]) -> &[String] {
    words.strip_prefix(&["--".to_owned()]).unwrap_or(words)
}

fn trailing(words: &[String]) -> Result<Options, Failure> {
    let parsed = Trailing::try_parse_from(words).map(|it| it.options);
    parsed
        .map_err(|error| Failure::usage(error.to_string().trim_start_matches("error: ").trim_end()))
}

async fn read_input() -> Result<String, Failure> {
    let text = blocking(|| io::read_to_string(io::stdin().take(MAX_JSON_BYTES))).await;
    text.map_err(|error| Failure::usage(format!("cannot read standard input: {error}")))
}

impl Options {
    fn apply(&self, entry: &mut Map<String, Value>) -> Result<(), Failure> {
        if self.transport == Some(Transport::Sse) {
            return Err(Failure::usage(
                "Musher does not speak the old SSE transport; use the server's streamable HTTP \
                 URL, which often ends in /mcp",
            ));
        }
        entry
            .extend(self.url.clone().map(|url| ("url".into(), url_of(&url).unwrap_or(url).into())));
        let mut set = |table: &str, key: &str, value: Value| {
            let table = entry.entry(table).or_insert(Value::Null);
            if !table.is_object() {
                *table = json!({});
            }
            table[key] = value;
        };
        // A wrong one may be a bare key, so it is not repeated.
        for pair in &self.env {
            let pair = pair.split_once('=');
            let (name, value) = pair.ok_or_else(|| Failure::usage("write --env NAME=VALUE"))?;
            set("env", name, value.into());
        }
        for pair in &self.header {
            let pair = pair.split_once([':', '=']);
            let (name, value) =
                pair.ok_or_else(|| Failure::usage("write --header 'NAME: VALUE'"))?;
            set("headers", name.trim(), value.trim().into());
        }
        if let Some(variable) = &self.bearer_token_env_var {
            set("headers", "Authorization", format!("Bearer ${{{variable}}}").into());
        }
        if let Some(id) = &self.client_id {
            set("oauth", "clientId", id.as_str().into());
        }
        if let Some(port) = self.callback_port {
            set("oauth", "callbackPort", port.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::url_of;

    #[test]
    fn an_address_without_a_scheme_is_a_url_and_a_program_is_not() {
        for here in ["localhost:3000/mcp", "localhost/mcp", "127.0.0.1:80", "[::1]:80/mcp"] {
            assert_eq!(url_of(here), Some(format!("http://{here}")));
        }
        for far in ["mcp.example.com/mcp", "box:8443/mcp"] {
            assert_eq!(url_of(far), Some(format!("https://{far}")));
        }
        assert_eq!(url_of("HTTPS://h.test/A").as_deref(), Some("https://h.test/A"));
        for other in
            ["npx", "server.py", "./a.b/c", ".venv/bin/x", "py3.12/bin/x", r#"{"url":"http://h"}"#]
        {
            assert_eq!(url_of(other), None, "{other}");
        }
    }
}
