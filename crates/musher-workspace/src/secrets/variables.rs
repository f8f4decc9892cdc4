//! The environment variables that a program is not given.

use std::env;

use musher_host::Program;
use musher_policy::secret::{is_key, is_secret_name, password_in};

use super::table::names_a_file;
use crate::WorkspaceSettings;

/// What a switch with a secret's name, such as `USE_AUTH`, is set to.
const SWITCHES: [&str; 9] = ["", "0", "1", "false", "no", "off", "on", "true", "yes"];

/// Musher's environment, in order of name.
pub(super) fn all() -> Vec<(String, String)> {
    let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
    let mut all = Vec::from_iter(env::vars_os().map(|(name, value)| (text(name), text(value))));
    all.sort_unstable();
    all
}

/// `program` without the secret variables that `sandbox.pass_env` does not name. One that `is_free`
/// of the sandbox by the user's wish lacks only the provider keys and Musher's own token.
pub(crate) fn withhold(program: Program, settings: &WorkspaceSettings, is_free: bool) -> Program {
    let sent = settings.worker.iter().flat_map(|worker| &worker.variables);
    let program = sent.fold(program, |program, (name, value)| program.env(name, value));
    let names = if is_free { keys(settings) } else { secret(settings) };
    // Git refuses to start if one of the settings that `GIT_CONFIG_COUNT` counts is missing.
    let numbers = names.iter().filter_map(|name| {
        name.strip_prefix("GIT_CONFIG_KEY_").or_else(|| name.strip_prefix("GIT_CONFIG_VALUE_"))
    });
    numbers.fold(program.withhold(&names), |program, number| {
        let program = program.env(format!("GIT_CONFIG_KEY_{number}"), "musher.withheld");
        program.env(format!("GIT_CONFIG_VALUE_{number}"), "true")
    })
}

fn keys(settings: &WorkspaceSettings) -> Vec<String> {
    let is_withheld =
        |name: &&String| name.starts_with("MUSHER_") || !settings.sandbox.pass_env.contains(name);
    settings.guarded.variables.iter().filter(is_withheld).cloned().collect()
}

/// The variables that are set, and that a sandboxed program does not get.
pub(crate) fn secret(settings: &WorkspaceSettings) -> Vec<String> {
    let keys = keys(settings);
    let is_withheld = |(name, value): &(String, String)| {
        keys.contains(name) || (is_secret(name, value) && !settings.sandbox.pass_env.contains(name))
    };
    all().into_iter().filter(is_withheld).map(|(name, _)| name).collect()
}

fn is_secret(name: &str, value: &str) -> bool {
    let is_switch = SWITCHES.iter().any(|switch| switch.eq_ignore_ascii_case(value));
    password_in(value).is_some()
        || is_key(value)
        || (name.starts_with("GIT_CONFIG_") && value.to_lowercase().contains("authorization:"))
        || (is_secret_name(name) && !is_switch && !names_a_file(value, None))
}
