//! The mounts of a [`View`].

use std::{
    ffi::{CString, OsString},
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{CWD, Mode, OFlags, open},
    mount::{
        self, FsPickFlags, MountFlags, UnmountFlags, fsconfig_reconfigure, fspick,
        mount_bind_recursive,
    },
};

use super::tree;
use crate::{Bind, Cover, Overlay, View, platform::Context};

/// Makes all of `view` but its mirror.
pub(super) fn arrange(view: &View) -> io::Result<()> {
    // One overlay may cover the folders that the next one reads.
    let lowers = view.overlays.iter().map(hold_lower).collect::<io::Result<Vec<_>>>()?;
    view.overlays.iter().zip(lowers).try_for_each(|(overlay, lower)| {
        mount_on(overlay, &lower, &Overlay::changes_in(&overlay.store))
    })?;
    view.writable.iter().chain(&view.read_only).try_for_each(bind)
}

pub(super) fn bind(Bind { from, to }: &Bind) -> io::Result<()> {
    mount_bind_recursive(from, to).context(|| format!("mount {}", to.display()))
}

pub(crate) fn mount_overlay(overlay: &Overlay) -> io::Result<()> {
    mount_on(overlay, &hold_lower(overlay)?, &Overlay::changes_in(&overlay.store))
}

pub(crate) fn mount_cover(Cover(overlay): &Cover) -> io::Result<()> {
    let to = overlay.place.join(Cover::SPARED);
    let spared = crate::open::directory(&to);
    mount_on(overlay, &hold_lower(overlay)?, &overlay.place)?;
    spared.map_or(Ok(()), |folder| bind(&Bind { from: name(&folder).into(), to }))
}

fn hold_lower(overlay: &Overlay) -> io::Result<Vec<OwnedFd>> {
    overlay.lower.iter().map(|folder| hold(folder)).collect()
}

/// Named by their descriptors, folders may have commas and colons in their paths.
fn hold(folder: &Path) -> io::Result<OwnedFd> {
    open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .context(|| format!("open {}", folder.display()))
}

fn name(folder: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", folder.as_raw_fd())
}

fn mount_on(overlay: &Overlay, lower: &[OwnedFd], upper: &Path) -> io::Result<()> {
    let Overlay { place, store, .. } = overlay;
    let mount = || -> io::Result<()> {
        let work = Overlay::work_in(store);
        // A volatile mount marks its work folder so that it cannot be used again.
        Overlay::tidy(store)?;
        [upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        let (upper, work) = (hold(upper)?, hold(&work)?);
        // Unless it is volatile, unmounting syncs the whole file system that holds the changes.
        let options = CString::new(format!(
            "lowerdir={},upperdir={},workdir={},userxattr,volatile",
            Vec::from_iter(lower.iter().map(name)).join(":"),
            name(&upper),
            name(&work),
        ))?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        Ok(mount::mount("overlay", place, "overlay", flags, &*options)?)
    };
    mount().context(|| format!("put an overlay on {}", place.display()))
}

/// Mounts `overlay` and unmounts it again.
pub(crate) fn try_overlay(overlay: &Overlay) -> io::Result<()> {
    mount_overlay(overlay)?;
    Ok(mount::unmount(&overlay.place, UnmountFlags::DETACH)?)
}

/// Has the overlays at `places` in the sandbox of `keeper` look at their layers again. An overlay
/// remembers what each name led to, and a remount makes it forget all that is not in use.
pub(crate) fn refresh_overlays(keeper: u32, places: &[OsString]) -> io::Result<()> {
    let inside = tree::child_of(keeper).ok_or(io::ErrorKind::NotFound)?;
    for place in places {
        let mut path = OsString::from(format!("/proc/{inside}/root"));
        path.push(place);
        fsconfig_reconfigure(fspick(CWD, path, FsPickFlags::FSPICK_CLOEXEC)?)?;
    }
    Ok(())
}
