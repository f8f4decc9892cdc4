//! Finds out who is at the other end of a TCP connection, which the system says only of Unix sockets.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    net::SocketAddr,
};

use rustix::process::{Pid, geteuid};

use super::listeners::{address_in, sockets_of};
use crate::disk;

/// Reads of the table of sockets. One can miss a row while other sockets come and go.
const MAX_READS: usize = 3;

pub(crate) fn is_from_agent(local: SocketAddr, peer: SocketAddr, is_kept: fn(u32) -> bool) -> bool {
    let Some((user, inode)) = (0..MAX_READS).find_map(|_| socket_between(peer, local)) else {
        // The peer is on another machine, unless it has sent its request and reset the connection.
        return socket_between(local, peer).is_none();
    };
    // Likewise if it has closed its end.
    if inode == 0 {
        return true;
    }
    if user != geteuid().as_raw() {
        return false;
    }
    let names = disk::entries("/proc").filter_map(|entry| entry.file_name().into_string().ok());
    let all = Vec::from_iter(names.filter_map(|name| name.parse::<u32>().ok()));
    let holds = |pid: &&u32| {
        Pid::from_raw(pid.cast_signed()).is_some_and(|pid| sockets_of(&[pid]).contains(&inode))
    };
    let holders = Vec::from_iter(all.iter().filter(holds));
    if holders.is_empty() {
        // A command can hide its sockets, so only the one program that usually does is trusted to.
        return !all.iter().any(|&pid| is_our_sshd(pid) && !is_kept(pid));
    }
    holders
        .iter()
        .any(|&&pid| is_kept(pid) || program_name(&pid.to_string()) == program_name("self"))
}

/// The user and the inode of the socket at `from` that is connected to `to`.
fn socket_between(from: SocketAddr, to: SocketAddr) -> Option<(u32, u64)> {
    let is = |column, wanted: SocketAddr| {
        let plain = |it: SocketAddr| (it.ip().to_canonical(), it.port());
        address_in(column).map(plain) == Some(plain(wanted))
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    let rows = Vec::from_iter(
        tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok)),
    );
    rows.iter().find_map(|row| {
        let columns = Vec::from_iter(row.split_whitespace());
        let [_, local, remote, _, _, _, _, user, _, inode, ..] = columns[..] else { return None };
        (is(local, from) && is(remote, to)).then_some((user.parse().ok()?, inode.parse().ok()?))
    })
}

/// The name of a process's binary, even after an upgrade has replaced it.
fn program_name(process: &str) -> Option<String> {
    let path = fs::read_link(format!("/proc/{process}/exe")).ok()?;
    Some(path.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}

/// Whether `pid` serves one of this user's SSH connections, which may forward a port.
fn is_our_sshd(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let user = format!("\nUid:\t{}\t", geteuid().as_raw());
    status.starts_with("Name:\tsshd") && status.contains(&user)
}
