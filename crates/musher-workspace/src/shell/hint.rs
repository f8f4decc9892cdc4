//! Guesses from a failed command's output whether the sandbox stopped it. The kernel does not say.

use musher_host::Level;
use musher_protocol::Mode;

const FILE_ERRORS: &[&str] = &[
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "resource busy",
    "erofs",
    "eacces",
];

const NETWORK_ERRORS: &[&str] = &[
    "network is unreachable",
    "not resolve",
    "n't resolve",
    "name resolution",
    "name or service not known",
    "failed to lookup address",
    "connection refused",
    "failed to connect",
    "eai_again",
    "econnrefused",
    "enetunreach",
    " enotfound",
];

/// The sandbox that a command ran in.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Surroundings {
    pub(super) level: Level,
    pub(super) mode: Mode,
    pub(super) has_network: bool,
}

impl Surroundings {
    /// What to tell the model, if `output` looks like the sandbox's doing.
    pub(crate) fn explain(self, output: &str, can_retry: bool) -> Option<String> {
        let output = output.to_lowercase();
        let has_any = |errors: &[&str]| errors.iter().any(|error| output.contains(error));
        let lacks_tmp = |line: &str| line.contains("/tmp/") && line.contains("no such file");
        let mut reasons = Vec::new();
        if has_any(FILE_ERRORS) {
            reasons.push(match self.mode {
                Mode::ReadOnly => "this agent is read-only, so only $TMPDIR can be written",
                Mode::Ask | Mode::Auto | Mode::Yolo => {
                    "only the workspace, $TMPDIR and build caches can be written (so install into \
                     one of those), protected paths are read-only, and credentials and denied paths cannot be read"
                }
            });
        }
        if !self.has_network && has_any(NETWORK_ERRORS) {
            reasons.push(
                "only a client that uses $HTTPS_PROXY reaches other hosts, and a service on the \
                 user's localhost needs `localhost:PORT` in `sandbox.hosts`",
            );
        }
        if output.lines().any(lacks_tmp) {
            reasons.push(match self.level {
                Level::Namespaces => "/tmp is private to this session's commands",
                Level::Landlock | Level::Seatbelt => "in a script, use $TMPDIR in place of /tmp",
            });
        }
        if output.contains("could not lock config file") {
            reasons.push("to set git's author for this session, leave out `--global`");
        }
        let way_out = if can_retry && self.mode != Mode::ReadOnly {
            " If it is needed, `unsandboxed: true` asks the user to run it outside."
        } else {
            ""
        };
        let reasons = Some(reasons.join("; ")).filter(|reasons| !reasons.is_empty())?;
        Some(format!("[The sandbox may have blocked this: {reasons}.{way_out}]"))
    }
}
