//! Finds which processes listen on which TCP ports.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{BufRead, BufReader},
    net::{IpAddr, SocketAddr},
};

use rustix::process::Pid;

use super::tree::Tree;

/// How `/proc/net/tcp` writes the state of a socket that listens.
const LISTENING: &str = "0A";

pub(crate) fn listeners_under(keeper: u32) -> Vec<SocketAddr> {
    let family = Tree::read().descendants_of(keeper);
    let own = sockets_of(&family);
    let Some(member) = family.first().filter(|_| !own.is_empty()) else { return Vec::new() };
    let all = in_network_of(&member.as_raw_pid().to_string()).into_iter();
    all.filter(|(_, inode)| own.contains(inode)).map(|(address, _)| address).collect()
}

/// The inodes of the sockets that `processes` have open.
pub(super) fn sockets_of(processes: &[Pid]) -> HashSet<u64> {
    let folders = processes.iter().map(|pid| format!("/proc/{}/fd", pid.as_raw_pid()));
    let files = folders.flat_map(fs::read_dir).flatten().flatten();
    let inode = |file: fs::DirEntry| {
        let target = fs::read_link(file.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    files.filter_map(inode).collect()
}

/// The address and inode of every listener in the network of `process`, a name in `/proc`.
pub(super) fn in_network_of(process: &str) -> Vec<(SocketAddr, u64)> {
    let tables = ["tcp", "tcp6"].map(|table| File::open(format!("/proc/{process}/net/{table}")));
    let listeners = |table| {
        let rows = BufReader::new(table).lines().skip(1).map_while(Result::ok);
        // The kernel lists them first, and a busy machine has many other sockets.
        rows.map_while(|row| listener_in(&row))
    };
    tables.into_iter().flatten().flat_map(listeners).collect()
}

fn listener_in(row: &str) -> Option<(SocketAddr, u64)> {
    let columns = Vec::from_iter(row.split_whitespace());
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = columns[..] else { return None };
    Some((address_in(local)?, inode.parse().ok()?))
}

/// Reads one of a row's addresses.
pub(super) fn address_in(column: &str) -> Option<SocketAddr> {
    let (address, port) = column.split_once(':')?;
    // Each four bytes are written as a number in this machine's byte order.
    let words = (0..address.len())
        .step_by(8)
        .map(|at| u32::from_str_radix(address.get(at..at + 8)?, 16).ok());
    let bytes = words.map(|word| word.map(u32::to_ne_bytes)).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?).into())
}
