//! Other machines, on which sub-agents' workspaces can be put.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Map, Value};

/// A `[machines.NAME]` table.
#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    /// What a task's `machine` names.
    pub name: String,
    /// What starts a workspace there.
    pub engine: Engine,
    /// The workspaces that one session has there at once.
    pub slots: usize,
    /// Whether its container is the sandbox.
    pub is_isolated: bool,
    /// The program to run there, whatever is installed.
    pub binary: Option<PathBuf>,
    /// Where workspaces are made there.
    pub directory: Option<String>,
    /// The ignored and secret paths that go there.
    pub copy: Vec<PathBuf>,
    /// The variables that go there.
    pub pass_env: Vec<String>,
    /// How long a workspace waits for a place.
    pub queue_timeout_s: f64,
    /// The silence after which each side gives the other up.
    pub lost_after_s: f64,
}

/// A way to start a program on a [`Machine`].
#[derive(Debug, Clone, PartialEq)]
pub enum Engine {
    /// A program and its first arguments.
    Command(Vec<String>),
    /// `ssh`.
    Ssh(SshLogin),
    /// `srun`.
    Slurm {
        /// The login node, unless `srun` is on this machine.
        login: Option<SshLogin>,
        /// Its options.
        args: Vec<String>,
    },
    /// `kubectl`.
    Kubernetes(Pod),
}

/// Where `ssh` connects to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SshLogin {
    /// A destination as `ssh` takes it.
    pub host: String,
    /// Its options.
    pub args: Vec<String>,
}

/// The pod that each workspace gets.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "each is the key of the same name")]
pub struct Pod {
    pub image: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub resources: BTreeMap<String, String>,
    /// Further fields of its `spec`.
    pub spec: Map<String, Value>,
}
