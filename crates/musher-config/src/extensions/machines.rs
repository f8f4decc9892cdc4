//! A `[machines.NAME]` table.

use musher_protocol::{Engine, Machine, Pod, SshLogin};
use serde_json::{Map, Value};

use super::variables::Scope;
use crate::keys::{MachineKind, MachineKind::*, MachineTable};

pub(super) fn build(name: &str, table: &MachineTable, scope: &Scope) -> Result<Machine, String> {
    let kind = table.kind.ok_or("it has no kind; add kubernetes, slurm, ssh or command")?;
    check_keys(table, kind)?;
    let table = table.clone();
    if table.host.as_ref().is_some_and(|host| host.starts_with('-')) {
        return Err("its host starts with `-`; put options in ssh_args".into());
    }
    let login = table.host.map(|host| SshLogin { host, args: table.ssh_args });
    let engine = match kind {
        Command => {
            let (program, args) =
                table.command.split_first().ok_or("it has no command; add one")?;
            Engine::Command([&[scope.program(program)?], args].concat())
        }
        Ssh => Engine::Ssh(login.ok_or("it has no host; add one")?),
        Slurm => Engine::Slurm { login, args: table.srun_args },
        Kubernetes => {
            let amount = |it: Value| it.as_str().map_or_else(|| it.to_string(), String::from);
            Engine::Kubernetes(Pod {
                image: table.image.ok_or("it has no image; add one")?,
                context: table.context,
                namespace: table.namespace,
                resources: table.resources.into_iter().map(|(of, it)| (of, amount(it))).collect(),
                spec: table.pod.map_or(Ok(Map::new()), spec_of)?,
            })
        }
    };
    let binary = table.binary.map(|path| scope.program(&path)).transpose()?;
    Ok(Machine {
        name: name.into(),
        engine,
        slots: table.slots,
        is_isolated: table.isolated.unwrap_or(kind == Kubernetes),
        binary: binary.map(|path| scope.base.join(path)),
        directory: table.directory,
        copy: table.copy,
        pass_env: table.pass_env,
        queue_timeout_s: table.queue_timeout_s,
        lost_after_s: table.lost_after_s,
    })
}

/// A key that would be ignored is a mistake.
fn check_keys(table: &MachineTable, kind: MachineKind) -> Result<(), String> {
    let keys: [(_, _, &[_]); 9] = [
        ("command", !table.command.is_empty(), &[Command]),
        ("host", table.host.is_some(), &[Ssh, Slurm]),
        ("ssh_args", !table.ssh_args.is_empty(), &[Ssh, Slurm]),
        ("srun_args", !table.srun_args.is_empty(), &[Slurm]),
        ("image", table.image.is_some(), &[Kubernetes]),
        ("context", table.context.is_some(), &[Kubernetes]),
        ("namespace", table.namespace.is_some(), &[Kubernetes]),
        ("resources", !table.resources.is_empty(), &[Kubernetes]),
        ("pod", table.pod.is_some(), &[Kubernetes]),
    ];
    match keys.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind)) {
        Some((key, ..)) => Err(format!("`{key}` is for another kind of machine; remove it")),
        None => Ok(()),
    }
}

fn spec_of(pod: Value) -> Result<Map<String, Value>, String> {
    let spec = match pod {
        Value::String(text) => serde_json::from_str(&text),
        table => serde_json::from_value(table),
    };
    spec.map_err(|error| format!("its pod is not a JSON object: {error}"))
}
