//! Tries each of the other machines.

use futures_util::future::join_all;
use musher_config::Settings;
use musher_protocol::Mode;
use musher_runtime::{Inventory, MachineTrial};

use super::{Findings, Health};

const CHECK: &str = "machine";

pub(super) async fn check(findings: &mut Findings, inventory: &Inventory, settings: &Settings) {
    let machines = &settings.extensions.machines;
    let trials = join_all(machines.iter().map(|it| inventory.try_machine(&it.name))).await;
    for (machine, trial) in machines.iter().zip(trials) {
        let mut add = |health, text: &str| {
            findings.add(CHECK, health, format!("{}: {text}", machine.name));
        };
        match trial {
            Err(cause) => add(Health::Error, &cause),
            Ok(MachineTrial::Queued(place)) => {
                add(Health::Warning, &format!("not tried, as it still waited for {place}"));
            }
            Ok(MachineTrial::Works { facts, round_trip }) => {
                let sandbox = facts.sandbox.as_deref().unwrap_or("none");
                let sandbox = if machine.is_isolated { "its container" } else { sandbox };
                let ms = round_trip.as_secs_f64() * 1000.0;
                add(
                    Health::Ok,
                    &format!("{}, sandbox {sandbox}, round trip {ms:.1} ms", facts.host),
                );
                if !facts.has_bash {
                    add(Health::Error, "bash is not there, and agents cannot run commands");
                }
                if !facts.has_git {
                    add(Health::Warning, "git is not there, so workspaces have no repository");
                }
                if sandbox == "none" && settings.mode != Mode::Yolo {
                    let fix = "if it is a container, set isolated = true";
                    add(Health::Warning, &format!("each command needs approval; {fix}"));
                }
            }
        }
    }
}
