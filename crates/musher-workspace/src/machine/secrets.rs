//! Tells the files that stay on this machine unless the user names them.

use std::{env, path::Path};

use memchr::memmem;
use musher_policy::{
    is_named_like_credentials,
    secret::{is_secret_name, password_in},
};
use musher_protocol::Machine;

use crate::{
    WorkspaceSettings,
    secrets::{is_wanted, variables},
};

/// A shorter value is a stand-in, and could be any word of the project's.
const MIN_KEY_BYTES: usize = 12;
/// These hold settings that a build needs, and only sometimes a token.
const MIXED_FILES: [&str; 2] = [".npmrc", ".yarnrc.yml"];
const KEY_STORES: [&str; 6] = ["jks", "kdbx", "keystore", "p12", "pfx", "ppk"];
/// A private key anywhere in such a file is one. In source it is a test's, which the build needs.
const SETTINGS: [&str; 10] =
    ["cfg", "conf", "ini", "json", "key", "ovpn", "pem", "toml", "yaml", "yml"];
const BACKUPS: [&str; 6] = ["~", ".backup", ".bak", ".old", ".orig", ".save"];

/// The values of the provider keys and secret variables that `machine` is not to have.
pub(super) fn keys(settings: &WorkspaceSettings, machine: &Machine) -> Vec<String> {
    let names = [variables::secret(settings), settings.guarded.variables.clone()].concat();
    let names = names.iter().filter(|it| !machine.pass_env.contains(it));
    let headers = settings.guarded.headers.iter();
    let headers = headers.filter_map(|it| it.value.expose().rsplit(' ').next().map(String::from));
    let keys = names.filter_map(|name| env::var(name).ok()).chain(headers);
    keys.filter(|key| key.len() >= MIN_KEY_BYTES).collect()
}

pub(super) fn is_secret(path: &Path, content: &[u8], keys: &[String]) -> bool {
    let is_by_name = match MIXED_FILES.iter().any(|name| path.ends_with(name)) {
        true => String::from_utf8_lossy(content).lines().any(sets_secret),
        false => is_wanted(path) || is_backup_of_secrets(path) || has_ending(path, &KEY_STORES),
    };
    is_by_name
        || is_named_like_credentials(path)
        || has_private_key(path, content)
        || keys.iter().any(|it| memmem::find(content, it.as_bytes()).is_some())
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// As `.env~` and `env.bak` are.
fn is_backup_of_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let original = BACKUPS.iter().find_map(|ending| name.strip_suffix(ending));
    original.is_some_and(|it| is_wanted(it.as_ref()) || is_wanted(format!(".{it}").as_ref()))
}

fn has_private_key(path: &Path, content: &[u8]) -> bool {
    let searched = if has_ending(path, &SETTINGS) { usize::MAX } else { 1 };
    content.split(|&byte| byte == b'\n').take(searched).any(|line| {
        let start = memmem::find(line, b"-----BEGIN ");
        start.is_some_and(|start| memmem::find(&line[start..], b"PRIVATE KEY").is_some())
    })
}

fn sets_secret(line: &str) -> bool {
    let is_reference = line.trim_end().trim_end_matches(['"', '\'']).ends_with('}');
    let mut words = line.split(|it: char| !it.is_alphanumeric());
    let is_sensitive = |word: &str| is_secret_name(word) || word.to_lowercase().contains("auth");
    (words.any(is_sensitive) && !is_reference) || password_in(line).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_and_source_goes() {
        let stays = |path: &str, content: &str| is_secret(path.as_ref(), content.as_bytes(), &[]);
        for path in
            ["ops/.aws/credentials", ".netrc", ".docker/config.json", "c.P12", ".env~", "env.bak"]
        {
            assert!(stays(path, ""), "{path}");
        }
        for path in [".docker/Dockerfile", "env.py", "main.rs.bak", ".env.example.bak", ".npmrc"] {
            assert!(!stays(path, ""), "{path}");
        }
        let embedded = "{\n  \"private_key\": \"-----BEGIN PRIVATE KEY-----\\nAAAA\"\n}";
        assert!(stays("account.json", embedded) && !stays("tls_test.go", embedded));
    }
}
