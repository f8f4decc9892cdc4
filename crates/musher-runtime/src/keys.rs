//! Provider keys: from the environment, from a command that runs once for the whole process and
//! again when its key is refused, or from a sign-in.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_auth::{Credentials, Subject};
use musher_host::Program;
use musher_protocol::{
    Endpoint, KeySource, ModelError, Retry, Secret, bytes::output_text, text::headline,
};
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::lock;

/// Long enough to unlock a password manager.
const COMMAND_TIME_LIMIT: Duration = Duration::from_secs(120);
const MAX_KEY_BYTES: usize = 16 << 10;

/// What a command gave. A failure is kept too, so that its waiters do not each run it again.
type Fetched = Arc<OnceCell<Result<Secret, String>>>;

/// Finds the key in what a command printed.
type Read = fn(&str) -> Option<Secret>;

pub(crate) struct Keys {
    fetched: Mutex<HashMap<Vec<String>, Fetched>>,
    credentials: Credentials,
}

impl Keys {
    pub(crate) fn new(credentials: Credentials) -> Self {
        Self { fetched: Mutex::default(), credentials }
    }

    /// The keys that commands have given, which are in no file or variable.
    pub(crate) fn fetched(&self) -> Vec<Secret> {
        let fetched = lock(&self.fetched);
        let keys = fetched.values().filter_map(|key| key.get()?.as_ref().ok());
        keys.flat_map(|key| key.expose().split(' ')).map(Secret::new).collect()
    }

    /// Another key, if `error` refused the one that was `sent` and that can be renewed. It is
    /// renewed once, however many agents were refused.
    pub(crate) async fn renew(
        &self,
        endpoint: &Endpoint,
        sent: Option<Secret>,
        error: ModelError,
    ) -> Result<Option<Secret>, ModelError> {
        if error.retry != Retry::Reauthorized {
            return Err(error);
        }
        match self.get(endpoint, sent.as_ref()).await {
            Ok(renewed) if renewed != sent => Ok(renewed),
            // For a stored key, the server's error is more helpful than ours.
            Err(failure) if !matches!(endpoint.key, KeySource::Stored) => Err(failure),
            Ok(_) | Err(_) => Err(error),
        }
    }

    /// The key to send, renewed if it is the `refused` one.
    pub(crate) async fn get(
        &self,
        endpoint: &Endpoint,
        refused: Option<&Secret>,
    ) -> Result<Option<Secret>, ModelError> {
        let provider = &endpoint.provider;
        let oauth = match &endpoint.key {
            KeySource::None => return Ok(None),
            KeySource::Env { key, .. }
            | KeySource::Token { token: key, .. }
            | KeySource::AwsVariables(key) => return Ok(Some(key.clone())),
            KeySource::Command(line) => {
                let command = ["sh", "-c", line].map(String::from);
                return self.fetch(&command, first_line, refused).await.map(Some).map_err(
                    |cause| {
                        ModelError::of_account(format!(
                            "the api_key_command of `{provider}` {cause}"
                        ))
                    },
                );
            }
            KeySource::Cloud { command, sign_in } => {
                let read = if endpoint.is_signed() { aws_credentials } else { first_line };
                return self.fetch(command, read, refused).await.map(Some).map_err(|cause| {
                    ModelError::of_account(format!(
                        "`{provider}` has no API key, and `{}` {}. Sign in with `{sign_in}`, or \
                         store a key with `musher login {provider}`.",
                        command.join(" "),
                        cause.trim_end_matches('.')
                    ))
                });
            }
            KeySource::Stored => None,
            KeySource::OAuth(settings) => Some(settings),
        };
        let subject = Subject::Provider(provider.clone());
        self.credentials.secret(&subject, oauth, refused).await.map(Some).map_err(|error| {
            let retry = if error.is_transient { Retry::Soon } else { Retry::Account };
            ModelError { message: error.to_string(), retry }
        })
    }

    async fn fetch(
        &self,
        command: &[String],
        read: Read,
        refused: Option<&Secret>,
    ) -> Result<Secret, String> {
        let is_spent = |key: &Result<_, _>| key.as_ref().map_or(true, |key| Some(key) == refused);
        let fetched = {
            let mut known = lock(&self.fetched);
            let fetched = known.entry(command.to_owned()).or_default();
            if fetched.get().is_some_and(is_spent) {
                *fetched = Fetched::default();
            }
            Arc::clone(fetched)
        };
        fetched.get_or_init(|| run(command, read)).await.clone()
    }
}

async fn run(command: &[String], read: Read) -> Result<Secret, String> {
    let never = CancellationToken::new();
    // Not in the workspace, where an agent could plant a program for it to find.
    let program = Program::new(&command[0]).args(&command[1..]).current_dir("/");
    let output = program.output(COMMAND_TIME_LIMIT, MAX_KEY_BYTES, &never).await;
    let output = output.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!("could not be run: `{}` is not installed", command[0]),
        _ => format!("could not be run: {error}"),
    })?;
    let complaint = output_text(&output.stderr);
    let complaint = headline(&Vec::from_iter(complaint.split_whitespace()).join(" "), 400);
    match (output.code(), read(&String::from_utf8_lossy(&output.stdout))) {
        (Some(0), Some(key)) => Ok(key),
        (Some(0), None) => Err("printed no key".into()),
        (Some(code), _) if complaint.is_empty() => Err(format!("exited with {code}")),
        (Some(code), _) => Err(format!("exited with {code}: {complaint}")),
        (None, _) => Err(format!("did not finish in {} s", COMMAND_TIME_LIMIT.as_secs())),
    }
}

fn first_line(printed: &str) -> Option<Secret> {
    printed.trim().lines().next().map(|key| Secret::new(key.trim()))
}

/// From the format of a `credential_process`, to that of [`KeySource::AwsVariables`].
fn aws_credentials(printed: &str) -> Option<Secret> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Exported {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
    }
    let it: Exported = serde_json::from_str(printed).ok()?;
    let parts = [it.access_key_id, it.secret_access_key].into_iter().chain(it.session_token);
    Some(Secret::new(Vec::from_iter(parts).join(" ")))
}
