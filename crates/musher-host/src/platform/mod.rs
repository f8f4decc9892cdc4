//! Everything that differs between operating systems, and all of this crate's `unsafe`.

#![expect(unsafe_code, reason = "system calls that have no safe wrapper")]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod unix;

use std::{error::Error, io, iter};

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(target_os = "macos")]
pub(crate) use macos::*;
pub use unix::raise_open_file_limit;
pub(crate) use unix::*;

/// The kind that an error which [passes](is_passing) keeps once it has been put into words.
pub(crate) const PASSING: io::ErrorKind = io::ErrorKind::WouldBlock;

/// Whether `error` comes from a shortage of time, memory, processes or files, and is no refusal.
pub(crate) fn is_passing(error: &io::Error) -> bool {
    let wrapped = error.get_ref().map(|inner| inner as &(dyn Error + 'static));
    let causes = iter::successors(wrapped, |&cause| cause.source());
    iter::once(error).chain(causes.filter_map(|cause| cause.downcast_ref())).any(
        |error: &io::Error| {
            matches!(error.kind(), PASSING | io::ErrorKind::TimedOut | io::ErrorKind::OutOfMemory)
                || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        },
    )
}

/// Says what was being tried when a system call failed.
pub(crate) trait Context<T> {
    /// Words the error as "cannot `action`: cause".
    fn context(self, action: impl FnOnce() -> String) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl FnOnce() -> String) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            let kind = if is_passing(&error) { PASSING } else { error.kind() };
            io::Error::new(kind, format!("cannot {}: {error}", action()))
        })
    }
}
