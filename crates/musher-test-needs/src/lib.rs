//! `#[needs(namespaces, npm)]` marks a test as ignored where the system lacks what it needs.
//!
//! Rust's test runner cannot skip a test once it has started: one that returns early counts as
//! passed. So the system is probed when the test is compiled.
//!
//! Internal to Musher; no stable API.

use std::{
    collections::BTreeMap,
    env,
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use proc_macro::TokenStream;

/// When set, tests run without a probe, so a missing need fails them. `.ci/run` sets it.
const RUN_ALL: &str = "MUSHER_TEST_ALL";
/// The one need that [`RUN_ALL`] leaves optional, since tests must also pass as an ordinary user.
const ROOT: &str = "root";

/// Each need, and a shell command that succeeds where it is met.
const PROBES: [(&str, &str); 8] = [
    (
        "namespaces",
        r#"[ "${MUSHER_SANDBOX:-namespaces}" = namespaces ] && unshare -Urmnpf --mount-proc true"#,
    ),
    // System call 444 with the flag 1 returns Landlock's version.
    (
        "landlock",
        r#"[ "${MUSHER_SANDBOX:-landlock}" = landlock ] && [ "$(uname)" = Linux ] &&
        perl -e 'exit(syscall(444, 0, 0, 1) < 1)'"#,
    ),
    ("linux_5_19", r"printf '5.19\n%s\n' $(uname -r) | sort -CV"),
    // The root of a user namespace cannot become another user.
    (ROOT, r#"[ "$(id -u)" = 0 ] && grep 4294967295 /proc/self/uid_map"#),
    ("npm", "npm --version"),
    ("python_3_10", "python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'"),
    ("pytest", "python3 -c 'import pytest'"),
    ("python_mcp", "python3 -c 'import mcp'"),
];

/// Adds `#[ignore]` to a test unless every listed need is met. Put it above `#[test]`.
#[proc_macro_attribute]
pub fn needs(needs: TokenStream, test: TokenStream) -> TokenStream {
    static PROBED: Mutex<BTreeMap<&str, bool>> = Mutex::new(BTreeMap::new());
    let mut probed = PROBED.lock().unwrap_or_else(PoisonError::into_inner);
    let is_met = |probe| *probed.entry(probe).or_insert_with(|| succeeds(probe, &[]));
    let attribute = attribute(&needs.to_string(), env::var_os(RUN_ALL).is_some(), is_met);
    // Naming the variables makes Cargo rebuild the tests when one changes.
    let prefix = format!(
        r#"const _: [Option<&str>; 2] = [option_env!("{RUN_ALL}"), option_env!("MUSHER_SANDBOX")];
        {attribute}"#
    );
    prefix.parse::<TokenStream>().into_iter().chain([test]).collect()
}

/// The source text that goes in front of a test with these comma-separated `needs`.
fn attribute(needs: &str, runs_all: bool, mut is_met: impl FnMut(&'static str) -> bool) -> String {
    let mut missing = Vec::new();
    for need in needs.split(',').map(str::trim) {
        let Some((_, probe)) = PROBES.iter().find(|(name, _)| *name == need) else {
            let known = PROBES.map(|(name, _)| name).join(", ");
            return format!("compile_error!({:?});", format!("unknown need `{need}`; use {known}"));
        };
        let is_optional = !runs_all || need == ROOT;
        if is_optional && !is_met(probe) {
            missing.push(need);
        }
    }
    if missing.is_empty() {
        return String::new();
    }
    format!(r#"#[ignore = "needs {}"]"#, missing.join(", "))
}

fn succeeds(probe: &str, variables: &[(&str, &str)]) -> bool {
    #[expect(clippy::disallowed_methods, reason = "the compiler has no keeper")]
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", probe]).envs(variables.iter().copied()).stdin(Stdio::null());
    shell.output().is_ok_and(|output| output.status.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_ignored_where_a_sandbox_or_a_program_is_missing() {
        let without_sandbox = |probe| succeeds(probe, &[("MUSHER_SANDBOX", "none")]);
        assert_eq!(
            attribute("namespaces, landlock", false, without_sandbox),
            r#"#[ignore = "needs namespaces, landlock"]"#
        );
        let without_programs = |probe| succeeds(probe, &[("PATH", "/nowhere")]);
        for (need, _) in PROBES {
            assert!(attribute(need, false, without_programs).starts_with("#[ignore"), "{need}");
        }
        assert_eq!(attribute("namespaces, npm", false, |_| true), "");
    }

    #[test]
    fn continuous_integration_ignores_only_what_needs_root() {
        let script = include_str!("../../../.ci/run");
        assert!(script.lines().any(|line| line == format!("export {RUN_ALL}=1")));
        assert_eq!(attribute("namespaces, npm", true, |_| false), "");
        assert_eq!(attribute("root, landlock", true, |_| false), r#"#[ignore = "needs root"]"#);
    }

    #[test]
    fn a_misspelt_need_does_not_compile() {
        assert!(attribute("namespace", true, |_| true).starts_with("compile_error!"));
    }
}
