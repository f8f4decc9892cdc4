//! Landlock's rules: a second layer inside namespaces, and the only one on files without them.

use std::{fs::Metadata, io, os::unix::fs::MetadataExt, path::Path};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags, path_beneath_rules,
};
use rustix::process::geteuid;

use super::{DEVICES, SHARED_MEMORY};
use crate::{Level, disk, walls::Walls};

/// The rules for a program, or `None` where namespaces must do without.
pub(super) fn rules(walls: &Walls) -> io::Result<Option<RulesetCreated>> {
    let rules = if walls.level == Level::Namespaces {
        // The first version refuses every rename between folders, which breaks builds.
        is_supported(AccessFs::Refer).then(|| second_layer(walls))
    } else if has_own_sandbox() {
        Some(only_layer(walls))
    } else {
        return Err(io::Error::other("the sandbox needs Landlock from Linux 6.2 or later"));
    };
    rules.transpose().map_err(io::Error::other)
}

/// Whether Landlock can hold a program without namespaces.
pub(crate) fn has_own_sandbox() -> bool {
    is_supported(AccessFs::Truncate)
}

/// Whether Landlock can keep a program from the host's Unix sockets.
pub(super) fn guards_unix_sockets() -> bool {
    is_supported(AccessFs::ResolveUnix)
}

/// A further layer, under which a program reaches only its own named sockets and those in the
/// session's temporary folder. It covers datagrams, which pass the [broker](super::broker) by.
pub(super) fn own_sockets(walls: &Walls) -> Result<RulesetCreated, RulesetError> {
    // A layer refuses renames between folders unless it grants them.
    let rules =
        Ruleset::default().handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?.create()?;
    let rules = rules.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?;
    rules.add_rules(path_beneath_rules([walls.temporary_inside()], AccessFs::ResolveUnix))
}

fn is_supported(right: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(right).is_ok()
}

/// Every way to change a file, and connecting to a socket. Those that the kernel lacks are skipped.
fn changing() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V9)
}

/// The terminal that Musher made for this program, if any, so that `/dev/stderr` can be opened.
fn terminal() -> Option<&'static Path> {
    rustix::termios::isatty(io::stdout()).then_some(Path::new("/proc/self/fd/1"))
}

fn second_layer(walls: &Walls) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(changing())?;
    if walls.access.has_network {
        // Abstract sockets belong to the network, so otherwise only the session's are in reach.
        ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
    }
    let writable = walls.writable().chain([Path::new("/dev")]).chain(terminal());
    // What was in those before is on read-only mounts, which do not guard sockets.
    let scratches =
        path_beneath_rules(&walls.access.scratches, changing() & !AccessFs::ResolveUnix);
    ruleset.create()?.add_rules(path_beneath_rules(writable, changing()))?.add_rules(scratches)
}

fn only_layer(walls: &Walls) -> Result<RulesetCreated, RulesetError> {
    let everything = changing() | AccessFs::ReadFile;
    let mut unreadable: Vec<_> = walls.access.hidden.iter().map(AsRef::as_ref).collect();
    unreadable.push(Path::new("/dev"));
    let mut ruleset =
        Ruleset::default().handle_access(everything)?.scope(Scope::from_all(ABI::V6))?;
    if !walls.access.has_network {
        // The keeper connects for the program.
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let writable = walls.writable().chain(DEVICES.map(Path::new)).chain(terminal());
    let rules = ruleset.create()?.add_rules(path_beneath_rules(writable, everything))?;
    let shared = is_shared_memory_free(walls).then_some(SHARED_MEMORY);
    let files = make_bitflags!(AccessFs::{MakeReg | ReadFile | WriteFile | Truncate | RemoveFile});
    let rules = rules.add_rules(path_beneath_rules(shared, files))?;
    allow_reading(rules, Path::new("/"), &unreadable)
}

/// Whether the user had nothing in shared memory when the session began. Process pools need their
/// locks there, and a rule cannot tell new files from old.
fn is_shared_memory_free(walls: &Walls) -> bool {
    let Ok(began) = walls.temporary.metadata().and_then(|it| it.created()) else { return false };
    let is_new = |found: Metadata| found.is_file() && found.created().is_ok_and(|at| at >= began);
    let entries = disk::entries(SHARED_MEMORY);
    let mut found = entries.filter_map(|entry| entry.metadata().ok());
    found.all(|found| found.uid() != geteuid().as_raw() || is_new(found))
}

/// Landlock only grants, so to leave a path out is to grant everything beside it.
fn allow_reading(
    rules: RulesetCreated,
    path: &Path,
    except: &[&Path],
) -> Result<RulesetCreated, RulesetError> {
    let inside: Vec<_> = except.iter().copied().filter(|other| other.starts_with(path)).collect();
    if inside.is_empty() {
        return rules.add_rules(path_beneath_rules([path], AccessFs::ReadFile));
    }
    if inside.contains(&path) {
        return Ok(rules);
    }
    let entries = disk::entries(path);
    // A rule on a link would be a rule on its target.
    let mut entries =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.try_fold(rules, |rules, entry| allow_reading(rules, &entry.path(), &inside))
}
