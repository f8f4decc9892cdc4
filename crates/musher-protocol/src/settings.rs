//! The tables of `config.toml` that other crates read. The rest are in `musher-config`'s `keys.rs`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    MediaKind,
    keys::{COUNT, COUNT_OR_ZERO, Merge::*, Shape::*, TOKENS, Untrusted::*, variants},
    table,
};

table! {
    /// The `[limits]` table.
    #[derive(PartialEq, Serialize)]
    pub struct Limits {
        /// How deep sub-agents can nest. The root agent is at depth 0.
        max_depth: u32 = 3 => COUNT_OR_ZERO, untrusted: Lower;
        /// Sub-agents per prompt, in the whole tree. Unless you set it, workflows may start 10,000 more.
        max_agents: u32 = 200 => COUNT_OR_ZERO, untrusted: Lower;
        /// Running children per parent. The rest wait in a queue.
        max_concurrent_children: u32 = 16 => COUNT, untrusted: Lower;
        /// Model replies per agent per task.
        max_turns: u32 = 200 => COUNT, untrusted: Lower;
        /// Tokens per prompt, in the whole tree.
        max_total_tokens: Option<u64> => TOKENS, untrusted: Lower;
        /// Cost per prompt, in the whole tree.
        // A cap turns the confirmations off, so it must come no later than the first of them.
        max_cost_usd: Option<f64> => Positive, untrusted: LowerOr("confirm_cost_usd");
        /// Without `max_cost_usd`, ask you each time a prompt has spent this much more.
        confirm_cost_usd: f64 = 20.0 => Positive, untrusted: Lower;
        /// A sub-agent's working time, not counting time queued, suspended or waiting for you.
        agent_timeout_s: f64 = 3600.0 => Positive, untrusted: Lower;
        /// How long a model may send no bytes.
        stream_idle_s: f64 = 300.0 => Positive, untrusted: Lower;
        /// How long a model may send bytes but no content.
        stream_progress_s: f64 = 900.0 => Positive, untrusted: Lower;
        /// Retries of one model request. Setting it also turns off the wait for a provider that is down.
        max_retries: u32 = 6 => COUNT_OR_ZERO, untrusted: Lower;
        /// When a running command becomes a background job.
        background_after_s: f64 = 120.0 => Positive, untrusted: Lower;
        /// Time between SIGTERM and SIGKILL.
        stop_grace_s: f64 = 2.0 => ZeroOrMore, untrusted: Lower;
        /// How long you have to answer an approval, from when you last had the session on a screen.
        approval_timeout_s: f64 = 1800.0 => Positive, untrusted: Lower;
        /// The most that one undo snapshot copies. 0 turns snapshots off.
        // A lower value takes undo away, so it needs trust.
        max_snapshot_mb: u32 = 512 => COUNT_OR_ZERO;
    }
}

table! {
    /// The `[permissions]` table of one layer.
    #[derive(PartialEq, Eq, Serialize)]
    pub struct Permissions {
        /// Calls that run without approval.
        allow: Vec<String> => List(&Text), merge: Append, untrusted: Off;
        /// Calls that always need approval. Overrides `allow`.
        ask: Vec<String> => List(&Text), merge: Append, untrusted: Always;
        /// Calls that never run. Overrides `allow` and `ask`.
        deny: Vec<String> => List(&Text), merge: Append, untrusted: Always;
        /// Whether the rules on paths bind only the file tools.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        spares_commands: bool => Internal;
        /// Whether they are another program's. Their `allow` then opens no way out of the sandbox.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_imported: bool => Internal;
    }
}

table! {
    /// The `[sandbox]` table.
    #[derive(PartialEq, Eq, Serialize)]
    pub struct SandboxSettings {
        /// Give commands the whole network.
        network: bool = false => Flag, untrusted: Off;
        /// Hosts that commands and `fetch` reach without approval, besides your package managers'
        /// registries: `NAME`, `*.NAME` or an address, with an optional `:PORT`.
        hosts: Vec<String> => List(&Host), untrusted: Off;
        /// More paths that commands may write. `~` is your home directory, and a relative path
        /// starts at the project's root (with `--set`, at the working directory).
        writable: Vec<PathBuf> => List(&Text), untrusted: Off;
        /// Secret environment variables to pass to commands.
        pass_env: Vec<String> => List(&VariableName), untrusted: Off;
    }
}

table! {
    /// The `[worktree]` table.
    #[derive(PartialEq, Eq, Serialize)]
    pub struct WorktreeSettings {
        /// Ignored paths to copy into each worktree, whatever their size.
        copy: Vec<PathBuf> => List(&PathInRepository), untrusted: Off;
        /// A shell command to run in each new worktree.
        setup: Option<String> => Text;
        /// In a project with more files, a worktree is an overlay, and its folder holds little but what changes.
        max_copied_files: u32 = 5000 => COUNT_OR_ZERO;
    }
}

table! {
    /// What is known of a model. `None` is unknown, and never blocks a request.
    #[derive(PartialEq, Serialize)]
    pub struct Abilities {
        /// Input and output tokens together.
        context_window: Option<u64> => TOKENS;
        /// The most tokens that the model can write in one reply.
        output_limit: Option<u64> => TOKENS;
        /// What the model accepts besides text.
        inputs: Option<Vec<MediaKind>> => List(&OneOf(variants::<MediaKind>));
        /// Whether the model accepts `reasoning_effort`.
        reasons: Option<bool> => Flag;
        /// Whether the model accepts `temperature`, `top_p` and `top_k`.
        takes_sampling: Option<bool> => Flag;
    }
}

impl Abilities {
    /// These facts, with what they leave unknown taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            context_window: self.context_window.or(fallback.context_window),
            output_limit: self.output_limit.or(fallback.output_limit),
            inputs: self.inputs.or(fallback.inputs),
            reasons: self.reasons.or(fallback.reasons),
            takes_sampling: self.takes_sampling.or(fallback.takes_sampling),
        }
    }
}

table! {
    /// How replies are generated. What is unset is left to the server.
    #[derive(Copy, PartialEq, Serialize)]
    pub struct Sampling {
        /// Sent with each request.
        temperature: Option<f64> => Between(0.0, 2.0);
        /// Sent with each request.
        top_p: Option<f64> => Between(0.0, 1.0);
        /// Sent with each request.
        top_k: Option<u32> => COUNT_OR_ZERO;
        /// The most tokens to ask for in one reply.
        max_output_tokens: Option<u64> => TOKENS;
        /// How hard the model thinks.
        reasoning_effort: Option<Effort> => OneOf(variants::<Effort>);
    }
}

impl Sampling {
    /// These settings, with what they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            temperature: self.temperature.or(fallback.temperature),
            top_p: self.top_p.or(fallback.top_p),
            top_k: self.top_k.or(fallback.top_k),
            max_output_tokens: self.max_output_tokens.or(fallback.max_output_tokens),
            reasoning_effort: self.reasoning_effort.or(fallback.reasoning_effort),
        }
    }
}

/// How hard a model should think. Each adapter maps it to its vendor's nearest setting.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "ordered from least to most")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}
