//! The places where the user's other programs keep credentials.
//!
//! The lists are closed, so finding them costs the same in any workspace.

use std::path::{Path, PathBuf};

use musher_protocol::Mode;

use super::git::read_settings;
use crate::{
    home::Home,
    resolve::real,
    secret::{is_secret_name, is_stand_in, password_in},
};

/// Always hidden, as [`Home::resolve`] reads them.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    // Keys, keyrings and password managers
    "~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.password-store", "$PASSWORD_STORE_DIR", "~/.pki",
    "~/.config/age", "~/.config/sops", "~/.config/op", "~/.config/Bitwarden CLI", "~/.vault-token",
    "~/.local/share/keyrings", "~/.local/share/kwalletd", "~/.local/share/python_keyring",
    "~/Library/Keychains",
    // Clouds and clusters
    "~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure",
    "$AZURE_CONFIG_DIR", "~/.config/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS",
    "~/.boto", "~/.s3cfg", "~/.oci", "~/.config/doctl", "~/.config/hcloud", "~/.config/rclone",
    "~/.config/openstack", "~/.fly/config.yml", "~/.config/netlify", "~/.config/.wrangler",
    "~/.wrangler/config", "~/.local/share/com.vercel.cli", "~/.databrickscfg", "~/.kube",
    "$KUBECONFIG", "~/.config/helm/registry", "~/.terraform.d/credentials.tfrc.json",
    "~/.pulumi/credentials.json", "~/.docker/config.json", "$DOCKER_CONFIG/config.json",
    "~/.config/containers/auth.json", "$XDG_RUNTIME_DIR/containers/auth.json",
    // Git hosts, servers and databases
    "~/.netrc", "$NETRC", "~/.authinfo", "~/.git-credentials", "~/.config/git/credentials",
    "~/.config/gh", "$GH_CONFIG_DIR", "~/.config/glab-cli", "~/.config/hub", "~/.subversion/auth",
    "~/.pgpass", "$PGPASSFILE", "~/.my.cnf", "~/.mylogin.cnf",
    // Package registries
    "~/.cargo/credentials", "~/.cargo/credentials.toml", "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml", "~/.pypirc", "~/.config/pypoetry/auth.toml",
    "~/.local/share/uv/credentials", "~/.gem/credentials", "~/.local/share/gem/credentials",
    "~/.composer/auth.json", "~/.config/composer/auth.json", "~/.m2/settings-security.xml",
    "~/.cache/huggingface/token", "~/.cache/huggingface/stored_tokens", "$HF_HOME/token",
    "~/.kaggle",
    // Agent programs
    "~/.claude.json", "~/.claude/.credentials.json", "$CLAUDE_CONFIG_DIR/.credentials.json",
    "~/.codex/auth.json", "$CODEX_HOME/auth.json", "~/.gemini/oauth_creds.json", "~/.gemini/.env",
    "~/.qwen/oauth_creds.json", "~/.local/share/opencode/auth.json", "~/.pi/agent/auth.json",
    "~/.config/github-copilot", "~/.copilot/config.json", "~/.config/cursor/auth.json",
    "~/.config/goose/secrets.yaml", "~/.local/share/amp/secrets.json",
    "~/.config/Code/User/globalStorage", "~/.config/Cursor/User/globalStorage",
    // Browsers and mail
    "~/.mozilla", "~/.config/mozilla", "~/.librewolf", "~/.thunderbird", "~/.config/BraveSoftware",
    "~/.config/chromium", "~/.config/google-chrome", "~/.config/microsoft-edge", "~/.config/opera",
    "~/.config/vivaldi", "~/snap/chromium", "~/snap/firefox", "~/.var/app/org.mozilla.firefox",
    "~/.var/app/com.google.Chrome", "~/.var/app/org.chromium.Chromium", "~/Library/Cookies",
    "~/Library/Safari", "~/Library/Application Support/Arc",
    "~/Library/Application Support/BraveSoftware", "~/Library/Application Support/Chromium",
    "~/Library/Application Support/Firefox", "~/Library/Application Support/Google/Chrome",
    "~/Library/Application Support/Microsoft Edge",
    // What was typed
    "~/.bash_history", "~/.zsh_history", "~/.zsh_sessions", "$ZDOTDIR/.zsh_history", "$HISTFILE",
    "~/.histfile", "~/.local/share/fish/fish_history", "~/.local/share/atuin", "~/.mysql_history",
    "~/.psql_history", "~/.python_history", "~/.node_repl_history", "~/.rediscli_history",
];

/// Settings that builds need, and so are hidden only while they hold a credential.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.config/pnpm/rc",
    "~/.yarnrc.yml", "~/.bunfig.toml", "~/.config/pip/pip.conf", "~/.pip/pip.conf",
    "$PIP_CONFIG_FILE", "~/Library/Application Support/pip/pip.conf", "~/.config/uv/uv.toml",
    "~/.condarc", "~/.bundle/config", "~/.gradle/gradle.properties", "~/.m2/settings.xml",
    "~/.claude/settings.json", "~/.codex/config.toml", "~/.aider.conf.yml",
];

/// A hidden place that exists.
#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) named: PathBuf,
    pub(super) real: PathBuf,
}

/// The places that are hidden from an agent in the resolved `workspace`, before rules and grants.
pub(super) fn places(home: &Home, workspace: &Path, mode: Mode) -> Vec<Place> {
    if mode == Mode::Yolo {
        return Vec::new();
    }
    let [credentials, settings] = [0, 1].map(|at| home.absences[at].sift(lists(home)[at]));
    // `HISTFILE` is often `/dev/null`.
    let credentials =
        credentials.iter().filter(|it| it.metadata().is_ok_and(|it| it.is_file() || it.is_dir()));
    let settings = settings.iter().filter(|path| read_settings(path).lines().any(holds_credential));
    let places = credentials.chain(settings).map(|it| Place { real: real(it), named: it.clone() });
    // A place that holds the workspace is not hidden: the user started Musher there to work on it.
    places.filter(|place| !workspace.starts_with(&place.real)).collect()
}

pub(super) fn lists(home: &Home) -> [&[PathBuf]; 2] {
    let lists = [(&home.credentials, CREDENTIALS), (&home.settings, SETTINGS)];
    lists.map(|(resolved, list)| &resolved.get_or_init(|| home.resolve(list))[..])
}

fn holds_credential(line: &str) -> bool {
    let is_given = |value: &str| !is_stand_in(value.trim_matches([' ', '"', '\'', ',']));
    let pair = line.split_once('=').or_else(|| line.split_once(": "));
    let element = line.split_once("<password>").and_then(|(_, rest)| rest.split('<').next());
    let is_flag = |value: &str| value.trim().parse::<u32>().is_ok();
    pair.is_some_and(|(name, value)| is_secret_name(name) && is_given(value) && !is_flag(value))
        || password_in(line).or(element).is_some_and(is_given)
}

/// Whether `path` is named as credentials in a home directory are, as `deploy/.aws/credentials` is.
pub fn is_named_like_credentials(path: &Path) -> bool {
    let names = CREDENTIALS.iter().filter_map(|place| place.strip_prefix("~/"));
    let names = names.filter(|name| name.starts_with('.'));
    path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
        && path.ancestors().any(|step| names.clone().any(|name| step.ends_with(name)))
}
