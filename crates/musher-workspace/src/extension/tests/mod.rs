mod claude;
mod custom;
mod hooks;
mod mcp;
mod skills;

use std::fs;

use musher_host::task;

use crate::testing::Project;

/// Waits until a program has opened the FIFO `gate` in the workspace to read it.
async fn meet_at_gate(project: &Project) {
    let gate = project.path("gate");
    task::blocking(|| fs::write(gate, "").unwrap()).await;
}
