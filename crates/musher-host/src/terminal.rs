//! A pseudo-terminal for one program.

use std::{io, os::fd::OwnedFd};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::{OutputPipe, platform};

/// Wide enough that programs seldom wrap their lines, and no wider, since they rule lines across it.
const SIZE: Winsize = Winsize { ws_row: 50, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
/// What the system keeps of a line that it collects for the program. It drops the rest in silence.
const MAX_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

/// The keyboard of a program's terminal.
#[derive(Debug)]
pub struct Terminal(Sender);

impl Terminal {
    /// Also gives what the terminal shows, and the program's end of it.
    pub(crate) fn open() -> io::Result<(Self, OutputPipe, OwnedFd)> {
        let (near, far) = platform::open_terminal()?;
        tcsetwinsize(&far, SIZE)?;
        rustix::io::ioctl_fionbio(&near, true)?;
        let screen = OutputPipe(Receiver::from_owned_fd_unchecked(near.try_clone()?)?);
        Ok((Self(Sender::from_owned_fd_unchecked(near)?), screen, far))
    }

    /// The longest line that would reach the program whole, unless it takes each key as it comes.
    pub fn max_line_bytes(&self) -> Option<usize> {
        let modes = tcgetattr(&self.0).ok()?.local_modes;
        modes.contains(LocalModes::ICANON).then_some(MAX_LINE_BYTES)
    }

    /// Types `keys`, and takes off their front as it goes. It waits while the program reads none.
    /// Cancel-safe.
    pub async fn type_in(&self, keys: &mut &[u8]) -> io::Result<()> {
        while !keys.is_empty() {
            self.0.writable().await?;
            match self.0.try_write(keys) {
                Ok(count) => *keys = &keys[count..],
                // A terminal that has hung up counts as ready for ever.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    tokio::task::yield_now().await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
