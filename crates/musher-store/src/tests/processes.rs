//! Leases, and several processes on one store.

#![expect(clippy::disallowed_methods, reason = "the tests start and reap their own processes")]

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    process::{self, Child, Command, Stdio},
};

use musher_protocol::Status;

use super::*;
use crate::StoreError;

const TURNS: Seq = 50;

/// This test binary, run again as [`writer`].
struct Writer(Child, BufReader<process::ChildStderr>);

impl Writer {
    fn spawn(folder: &Path, number: u64) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "tests::processes::writer", "--ignored", "--nocapture"])
            .env("WRITER_FOLDER", folder)
            .env("WRITER_NUMBER", number.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let reports = BufReader::new(child.stderr.take().unwrap());
        let mut writer = Self(child, reports);
        writer.expect("ready\n");
        writer
    }

    fn go(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn expect(&mut self, report: &str) {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        assert_eq!(line, report);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
#[ignore = "a process that the other tests start"]
async fn writer() {
    let [folder, number] = ["WRITER_FOLDER", "WRITER_NUMBER"]
        .map(|name| env::var(name).expect("only another test starts this"));
    let mut gate = io::stdin().lines();
    eprintln!("ready");
    gate.next();
    let store = open(folder.as_ref());
    let lease = start(&store, id(number.parse().unwrap()), "work").await;
    for seq in 4..=TURNS {
        store.append(&lease, entries(seq, [heard("a turn")])).await.unwrap();
    }
    eprintln!("stored");
    gate.next();
}

#[tokio::test]
async fn eight_processes_that_start_on_one_new_store_lose_no_turn() {
    for _round in 0..5 {
        let folder = TempDir::new().unwrap();
        let mut writers: Vec<_> = (1..=8).map(|n| Writer::spawn(folder.path(), n)).collect();
        writers.iter_mut().for_each(Writer::go);
        writers.iter_mut().for_each(|writer| writer.expect("stored\n"));
        drop(writers);
        let store = open(folder.path());
        for number in 1..=8 {
            assert_eq!(store.entries(id(number), 0, 99).await.unwrap().len() as Seq, TURNS);
        }
    }
}

#[tokio::test]
async fn killing_the_holder_frees_the_lease_and_suspends_the_session() {
    let (folder, store) = scratch();
    let mut writer = Writer::spawn(folder.path(), 1);
    writer.go();
    writer.expect("stored\n");
    let in_use = StoreError::InUse { id: id(1), pid: Some(writer.0.id()) };
    assert_eq!(store.lease(id(1)).await.unwrap_err(), in_use);
    assert_eq!(store.list(9).await.unwrap()[0].status, Status::Running);
    drop(writer);
    assert_eq!(store.list(9).await.unwrap()[0].status, Status::Suspended);
    store.lease(id(1)).await.unwrap();
    let locks = fs::read_dir(folder.path().join("locks")).unwrap().flatten();
    assert_eq!(locks.filter(|entry| entry.file_name() != "reserve").count(), 1);
}

#[tokio::test]
async fn a_lease_excludes_its_own_process_and_only_for_its_session() {
    let (folder, store) = scratch();
    for number in [1, 2, u64::MAX] {
        let lease = store.lease(id(number)).await.unwrap();
        let _neighbour = store.lease(id(number ^ 4)).await.unwrap();
        let in_use = StoreError::InUse { id: id(number), pid: Some(process::id()) };
        assert_eq!(store.lease(id(number)).await.unwrap_err(), in_use);
        assert_eq!(open(folder.path()).lease(id(number)).await.unwrap_err(), in_use);
        drop(lease);
        store.lease(id(number)).await.unwrap();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_does_not_inherit_a_lease() {
    let (folder, store) = scratch();
    let _lease = store.lease(id(1)).await.unwrap();
    let child = Writer::spawn(folder.path(), 2);
    let has_lock_file = |pid: u32| {
        let open_files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        let mut targets = open_files.filter_map(|file| fs::read_link(file.path()).ok());
        targets.any(|target| target.ends_with("sessions.lock"))
    };
    assert!(has_lock_file(process::id()));
    assert!(!has_lock_file(child.0.id()));
}

#[tokio::test]
async fn listing_never_makes_a_lease_fail() {
    let (_folder, store) = scratch();
    start(&store, id(1), "a").await;
    for _round in 0..200 {
        // The store's thread probes while this one leases.
        let (listed, ()) = tokio::join!(biased; store.list(9), async {
            for _ in 0..20 {
                store.lease(id(1)).await.unwrap();
            }
        });
        assert_eq!(listed.unwrap().len(), 1);
    }
}
