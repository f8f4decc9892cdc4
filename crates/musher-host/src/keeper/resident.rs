//! The keeper of a room. It runs no program, but stays in the room's namespaces for errands.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::net::{AddressFamily, SocketType, socket};

use super::wire::{self, Errand, Report};
use crate::platform;

/// Does errands until Musher closes the socket, or has gone.
pub(super) fn serve(errands: &UnixStream) -> io::Result<()> {
    while let Ok((errand, _)) = wire::receive_order(errands) {
        let (report, file) = match run(errand) {
            Ok(file) => (Report::Started, file),
            Err(error) => (Report::Failed(error), None),
        };
        wire::send(errands, &report.encode(), &Vec::from_iter(file.iter().map(AsFd::as_fd)))?;
    }
    Ok(())
}

fn run(errand: Errand) -> io::Result<Option<OwnedFd>> {
    match errand {
        Errand::Socket { is_ipv6 } => {
            let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
            return Ok(Some(socket(family, SocketType::STREAM, None)?));
        }
        Errand::Mount(overlay) => platform::mount_overlay(&overlay)?,
        Errand::Cover(cover) => platform::mount_cover(&cover)?,
        Errand::TryMount(overlay) => platform::try_overlay(&overlay)?,
        Errand::Refresh { keeper, places } => platform::refresh_overlays(keeper, &places)?,
    }
    Ok(None)
}
