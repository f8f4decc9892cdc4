//! The fixed limits on the tree. Those that users set are in [`Limits`](crate::Limits).
//!
//! A limit that concerns only one tool or transport stands beside its code.

use std::ops::RangeInclusive;

use crate::Millis;

/// The longest span that any setting or argument can ask for: ten years.
const MAX_SPAN_MS: Millis = 10 * 365 * 86_400_000;

/// Converts seconds that a user or model wrote, clamped so that adding them to a time cannot
/// overflow.
pub fn millis(seconds: f64) -> Millis {
    // The cast saturates, and takes NaN to 0.
    ((seconds * 1000.0).ceil() as Millis).min(MAX_SPAN_MS)
}

/// As [`millis`], as a `Duration`.
pub fn duration(seconds: f64) -> std::time::Duration {
    std::time::Duration::from_millis(millis(seconds))
}

/// Steers that one agent holds undelivered.
pub const MAX_PENDING_STEERS: usize = 256;
/// Bytes in one steer or answer.
pub const MAX_STEER_BYTES: usize = 256 << 10;
/// Bytes in one prompt, piped input included.
pub const MAX_PROMPT_BYTES: usize = 8 << 20;
/// Bytes in a project's memory. Every request of every agent pays for them.
pub const MAX_MEMORY_BYTES: usize = 8 << 10;
/// Bytes in an approved plan, which no compaction shortens.
pub const MAX_PLAN_BYTES: usize = 48 << 10;
/// Bytes read of the credentials file: room for a thousand long tokens.
pub const MAX_CREDENTIALS_BYTES: usize = 8 << 20;
/// Read-only calls that one agent runs at once.
pub const MAX_PARALLEL_CALLS: usize = 32;
/// Approvals that one call may ask for.
pub const MAX_APPROVALS_PER_CALL: usize = 12;

/// The first wait before a retry. It doubles with each attempt.
pub const RETRY_BASE_MS: Millis = 500;
/// The longest wait that doubling reaches.
pub const RETRY_CAP_MS: Millis = 30_000;
/// The longest wait that a retry honours. A server that asks for more has an outage.
pub const RETRY_AFTER_CAP_MS: Millis = 120_000;
/// How long an agent waits for a provider that has stopped answering.
pub const MAX_OUTAGE_MS: Millis = 4 * 3_600_000;
/// The time between its attempts meanwhile.
pub const OUTAGE_WAITS_MS: RangeInclusive<Millis> = 5_000..=300_000;
/// Such attempts in a row that may fail while other agents are answered. Then the request is at fault.
pub const MAX_LONE_ROUNDS: u32 = 6;

/// How often in a row an agent is told to go on after a truncated reply.
pub const MAX_CONTINUATIONS: u32 = 3;
/// Overflows in a row, each answered by a harder compaction, before the model is given up.
pub const MAX_OVERFLOWS: u32 = 4;
/// How often an answer that does not match `output_schema` is sent back.
pub const MAX_OUTPUT_CORRECTIONS: u32 = 1;
/// How often a failing `verify` is sent back.
pub const MAX_VERIFY_CORRECTIONS: u32 = 2;
/// How often in one task hooks can send back an agent that has answered.
pub const MAX_STOP_BLOCKS: u32 = 8;

/// How many past turns a turn is compared with to detect a loop.
pub const LOOP_WINDOW: usize = 8;
/// Repeated turns in a row that draw the warning.
pub const LOOP_WARN_AFTER: u32 = 3;
/// Repeated turns in a row that end the agent.
pub const LOOP_END_AFTER: u32 = 6;

/// Bytes of its own text that are kept for an agent that does not finish.
pub const MAX_NOTES_BYTES: usize = 32 << 10;
/// Files, and commands, that one result lists.
pub const MAX_LISTED_EFFECTS: usize = 1000;

/// The longest that a tool waits for anything but a foreground command.
pub const MAX_TOOL_WAIT_S: f64 = 600.0;
/// The longest that a `verify` or worktree `setup` command runs, and the largest `timeout_s` of a
/// custom tool, an MCP server or a hook. The watchdog allows for it.
pub const MAX_CHECK_S: f64 = 1800.0;
/// The largest `queue_timeout_s` of a machine. The watchdog allows for it.
pub const MAX_QUEUE_S: f64 = 7.0 * 86_400.0;
/// The watchdog's bound on one model request, queueing for a provider slot included.
pub const MAX_REQUEST_S: f64 = 6.0 * 3600.0;
/// How far past its own deadline an operation may run before the watchdog gives it up.
pub const WATCHDOG_SLACK_MS: Millis = 10_000;

/// Agents that one prompt's workflows start, unless the user has set `max_agents`.
pub const MAX_WORKFLOW_AGENTS: u32 = 10_000;
/// Bytes of a workflow's script, and of its `args`.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// How long a script may compute between two results.
pub const MAX_STRIDE_S: f64 = 20.0;

/// The context window that Ollama is asked for: the least that holds the system prompt, the tools
/// and a few files with room to spare. Its own default is as low as 4,096.
pub const OLLAMA_WINDOW: u64 = 32_768;
