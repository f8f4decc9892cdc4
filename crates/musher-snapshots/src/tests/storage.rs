//! Keeping, sharing and dropping snapshots.

use super::*;

#[test]
fn a_snapshot_that_is_cut_short_deletes_nothing_and_spoils_no_other() {
    for allowed in 0..5 {
        let world = World::with(&[("a", "0"), ("b/a", "0"), ("c/a", "0")]);
        let before = world.state();
        let asked = std::cell::Cell::new(0);
        let is_cancelled = || asked.replace(asked.get() + 1) >= allowed;
        world.recorder().turn(Some(&span_of(1)), &is_cancelled).unwrap();
        world.recorder().watcher.mark("");
        world.recorder().turn(None, &|| false).unwrap();
        assert_eq!(world.plan(&[1]).files(false), []);

        world.recorder.take();
        world.span(2, || ["a", "b", "c"].iter().for_each(|path| world.remove(path)));
        world.undo(&[2]);
        assert_eq!(world.state(), before);
    }
}

#[test]
fn the_oldest_snapshots_make_room_for_the_newest() {
    let world = World::with(&[]);
    let content = |prompt: Seq| (prompt % 10).to_string().repeat(400_000 + prompt as usize);
    for prompt in 1..=12 {
        world.span(prompt, || world.write("a", content(prompt)));
        assert!(world.stored_bytes() < 3 << 20);
    }
    assert_eq!(world.undo(&[12]), [""; 0]);
    assert_eq!(world.read("a"), content(11));
    assert!(world.undo(&[1])[0].contains("dropped to make room"));
}

#[test]
fn a_new_workspace_pushes_out_the_others_that_do_not_fit() {
    let first = World::with(&[]);
    let worlds = [(); 4].map(|()| {
        let mut world = World::with(&[("a", &"x".repeat(900_000))]);
        world.snapshots.home.clone_from(&first.snapshots.home);
        world.span(1, || {});
        world
    });
    let is_kept = worlds.each_ref().map(|world| world.undo(&[1]).is_empty());
    assert_eq!(is_kept, [false, true, true, true]);
}

#[test]
fn sessions_share_their_contents_until_the_last_is_forgotten() {
    let world = World::with(&[("large", &"x".repeat(300_000)), ("a", "0")]);
    let other = Snapshots { session: SessionId::from_random(2), ..world.snapshots.clone() };
    world.span(1, || world.write("a", "only in the first"));
    world.undo(&[1]);
    let mut recorder = Recorder::new(other.clone(), Arc::new(Committed::default()));
    recorder.turn(Some(&span_of(1)), &|| false).unwrap();
    world.remove("large");
    recorder.turn(None, &|| false).unwrap();
    assert!(world.stored_bytes() < 400_000);
    assert_eq!(world.plan(&[1]).files(false), []);

    forget(&other.home, &other.workspace, &[world.snapshots.session]).unwrap();
    let stored = fs::read(other.shelf_path()).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("only in the first"));
    recorder.plan(&[1], &BTreeSet::new()).unwrap().restore().unwrap();
    assert_eq!(world.read("large").len(), 300_000);

    forget(&other.home, &other.workspace, &[other.session]).unwrap();
    assert!(!other.shelf_path().exists());
    assert_eq!(fs::read_dir(other.home.join("undone")).unwrap().count(), 0);
}

#[test]
fn a_sessions_snapshots_follow_its_renamed_workspace() {
    let mut world = World::with(&[("a", "0")]);
    world.span(1, || world.remove("a"));
    let old = world.snapshots.clone();
    world.snapshots.workspace.set_file_name("renamed");
    world.recorder.take();
    fs::rename(&old.workspace, world.path("")).unwrap();
    relocate(&old.home, old.session, &old.workspace, &world.snapshots.workspace).unwrap();
    world.undo(&[1]);
    assert_eq!(world.read("a"), "0");
    assert!(!old.shelf_path().exists());
}

#[test]
fn a_damaged_store_is_begun_again_and_a_damaged_content_is_never_restored() {
    let world = World::with(&[("a", "the original"), ("b", "0")]);
    world.span(1, || {});
    fs::write(world.snapshots.shelf_path(), "x".repeat(5000)).unwrap();
    world.span(2, || ["a", "b"].iter().for_each(|path| world.write(path, "1")));

    let mut stored = fs::read(world.snapshots.shelf_path()).unwrap();
    let place = stored.windows(8).position(|it| it == b"original").unwrap();
    stored[place] = 0;
    fs::write(world.snapshots.shelf_path(), stored).unwrap();
    assert!(matches!(world.plan(&[2]).restore(), Err(Error::Lost(_))));
    assert_eq!([world.read("a"), world.read("b")], ["1", "1"]);
}

#[test]
fn only_the_user_can_read_the_snapshots() {
    let world = World::with(&[(".env", "0")]);
    world.span(1, || {});
    let modes = [&world.snapshots.home, &world.snapshots.shelf_path()]
        .map(|it| it.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);
}

#[test]
fn the_shelves_of_the_latest_workspaces_stay_however_old_they_are() {
    let home = tempfile::tempdir().unwrap();
    let time = |it| std::time::UNIX_EPOCH + std::time::Duration::from_secs(it);
    let shelf = |it: u64| home.path().join(format!("{it}.db"));
    (0..203)
        .for_each(|it| std::fs::File::create(shelf(it)).unwrap().set_modified(time(it)).unwrap());
    for (before, first_kept) in [(1, 1), (999, 3)] {
        crate::remove_surplus(home.path(), time(before));
        assert!((0..203).all(|it| shelf(it).exists() == (it >= first_kept)));
    }
}
