//! The system calls that a sandboxed program is refused.

use std::{collections::BTreeMap, env};

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::{landlock, renames, stores};
use crate::{Level, walls::Walls};

const REFUSED: &[c_long] = &[
    // It would make sockets without passing this filter.
    libc::SYS_io_uring_setup,
    // Keyrings hold the user's secrets, and no namespace separates them.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Mounts are the sandbox's walls.
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_umount2,
    // Wide doors into the kernel that builds and tests do not need.
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
];

/// On x86-64, a call's number with this bit set is the same call by another convention.
const X32_BIT: i64 = 0x4000_0000;
/// That convention's `connect`, `sendmsg` and `sendmmsg`.
const X32_NETWORK_CALLS: [i64; 3] = [42, 518, 538];
const REFUSE: SeccompAction = SeccompAction::Errno(libc::EPERM.cast_unsigned());
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

pub(super) fn filter(walls: &Walls) -> Result<BpfProgram, BackendError> {
    let is_isolated = walls.level == Level::Namespaces;
    let has_unix_sockets = is_isolated || landlock::guards_unix_sockets();
    // Other families, such as a virtual machine's sockets, ignore network namespaces.
    let mut families = vec![libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6];
    families.extend(has_unix_sockets.then_some(libc::AF_UNIX));
    let other_family = families.into_iter().map(|family| argument(0, SeccompCmpOp::Ne, family));

    let mut calls: Vec<_> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();
    calls
        .push((libc::SYS_socket, vec![SeccompRule::new(other_family.collect::<Result<_, _>>()?)?]));
    if !has_unix_sockets {
        // One of a pair of datagram sockets can still send to any path.
        let is_type = |kind| argument(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind);
        let rules =
            [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| SeccompRule::new(vec![is_type(kind)?]));
        calls.push((libc::SYS_socketpair, rules.into_iter().collect::<Result<_, _>>()?));
    }
    if !is_isolated && !walls.access.has_network {
        // The ways round the broker: sending without `connect`, and becoming one's own broker.
        let listening = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int;
        for (call, index, flag) in [
            (libc::SYS_sendto, 3, libc::MSG_FASTOPEN),
            (libc::SYS_sendmsg, 2, libc::MSG_FASTOPEN),
            (libc::SYS_sendmmsg, 3, libc::MSG_FASTOPEN),
            (libc::SYS_seccomp, 1, listening),
        ] {
            let is_set =
                argument(index, SeccompCmpOp::MaskedEq(flag.cast_unsigned().into()), flag)?;
            calls.push((call, vec![SeccompRule::new(vec![is_set])?]));
        }
    }
    let mut rules: BTreeMap<i64, _> = calls.iter().cloned().collect();
    if cfg!(target_arch = "x86_64") {
        let numbers = calls.into_iter().map(|(call, _)| call).chain(X32_NETWORK_CALLS);
        rules.extend(numbers.map(|call| (call | X32_BIT, Vec::new())));
    }
    compile(rules, REFUSE)
}

/// The calls that go to a [broker](super::broker).
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Brokered {
    /// Those that make an internet socket.
    pub(super) on_sockets: bool,
    pub(super) on_connect: bool,
    /// Those that write an existing file.
    pub(super) on_files: bool,
    pub(super) on_renames: bool,
}

/// Two filters. The first hands calls to a broker. The second refuses internet sockets, if those
/// are among them.
pub(super) fn broker_filters(
    Brokered { on_sockets, on_connect, on_files, on_renames }: Brokered,
) -> Result<(BpfProgram, Option<BpfProgram>), BackendError> {
    let is_of = |family| SeccompRule::new(vec![argument(0, SeccompCmpOp::Eq, family)?]);
    let sockets = (libc::SYS_socket, vec![is_of(libc::AF_INET)?, is_of(libc::AF_INET6)?]);
    let mut calls = BTreeMap::new();
    calls.extend(on_sockets.then(|| sockets.clone()));
    calls.extend(on_connect.then_some((libc::SYS_connect, Vec::new())));
    for &(call, _, flags) in stores::CALLS.iter().filter(|_| on_files) {
        let mask = SeccompCmpOp::MaskedEq((libc::O_ACCMODE | libc::O_EXCL).cast_unsigned().into());
        let modes = flags.into_iter().flat_map(|at| [(at, libc::O_WRONLY), (at, libc::O_RDWR)]);
        let rules =
            modes.map(|(at, mode)| SeccompRule::new(vec![argument(at, mask.clone(), mode)?]));
        calls.insert(call, rules.collect::<Result<_, _>>()?);
    }
    calls.extend(renames::CALLS.iter().filter(|_| on_renames).map(|&(call, _)| (call, Vec::new())));
    let mut brokered = compile(calls, SeccompAction::Trace(0))?;
    for step in brokered.iter_mut().filter(|step| is_return(step)) {
        step.k = match step.k {
            // The compiler lacks this action, so another stands in for it.
            libc::SECCOMP_RET_TRACE => libc::SECCOMP_RET_USER_NOTIF,
            // Whether another processor's programs may run is for the sandbox's filter to say.
            libc::SECCOMP_RET_KILL_PROCESS => libc::SECCOMP_RET_ALLOW,
            other => other,
        };
    }
    Ok((brokered, on_sockets.then(|| compile([sockets].into(), REFUSE)).transpose()?))
}

fn is_return(step: &sock_filter) -> bool {
    u32::from(step.code) == libc::BPF_RET | libc::BPF_K
}

fn compile(
    rules: BTreeMap<i64, Vec<SeccompRule>>,
    action: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    SeccompFilter::new(rules, SeccompAction::Allow, action, env::consts::ARCH.try_into()?)?
        .try_into()
}

fn argument(index: u8, test: SeccompCmpOp, value: c_int) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value.cast_unsigned().into())
}
