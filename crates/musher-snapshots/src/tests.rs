use std::{
    cell::{RefCell, RefMut},
    collections::{BTreeMap, BTreeSet, HashMap},
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use musher_protocol::{
    OnChanged, Seq, SessionId,
    UndoAction::{self, *},
};
use tempfile::TempDir;

use super::*;

/// A repository that holds the files with these paths and contents.
#[derive(Default)]
struct Committed(Vec<(&'static str, String)>);

impl Lender for Committed {
    fn blobs(&self) -> HashMap<PathBuf, Blob> {
        let blob = |(at, (path, content)): (usize, &(&str, String))| {
            (path.into(), Blob { id: format!("{at:040}"), size_bytes: content.len() as u64 })
        };
        self.0.iter().enumerate().map(blob).collect()
    }

    fn contents(&self, ids: &[String]) -> HashMap<String, Vec<u8>> {
        let content = |id: &String| self.0[id.parse::<usize>().unwrap()].1.clone().into_bytes();
        ids.iter().map(|id| (id.clone(), content(id))).collect()
    }
}

struct World {
    root: TempDir,
    snapshots: Snapshots,
    recorder: RefCell<Option<Recorder>>,
}

impl World {
    fn with(files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let workspace = root.path().canonicalize().unwrap().join("work");
        fs::create_dir(&workspace).unwrap();
        let (home, session) = (root.path().join("snapshots"), SessionId::from_random(1));
        let snapshots =
            Snapshots { home, session, workspace, excluded: vec![], max_bytes: 1 << 20 };
        let world = Self { root, snapshots, recorder: RefCell::default() };
        files.iter().for_each(|(path, content)| world.write(path, content));
        world
    }

    fn recorder(&self) -> RefMut<'_, Recorder> {
        let new = || Recorder::new(self.snapshots.clone(), Arc::new(Committed::default()));
        RefMut::map(self.recorder.borrow_mut(), |recorder| recorder.get_or_insert_with(new))
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.snapshots.workspace.join(path)
    }

    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
    }

    /// Gives the number of files that found no room.
    fn begin(&self, prompt: Seq) -> usize {
        self.recorder().turn(Some(&span_of(prompt)), &|| false).unwrap()
    }

    /// The agents do `work` for `prompt`.
    fn span(&self, prompt: Seq, work: impl FnOnce()) {
        self.begin(prompt);
        work();
        self.recorder().turn(None, &|| false).unwrap();
    }

    fn plan(&self, prompts: &[Seq]) -> Plan {
        self.recorder().plan(prompts, &BTreeSet::new()).unwrap()
    }

    #[track_caller]
    fn undo(&self, prompts: &[Seq]) -> Vec<String> {
        let mut plan = self.plan(prompts);
        assert!(plan.keep(&[], OnChanged::Refuse).unwrap(), "{:?}", plan.files(false));
        plan.restore().unwrap();
        plan.warnings().to_vec()
    }

    /// Every path's type, mode and content.
    fn state(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let walk = ignore::WalkBuilder::new(self.path("")).standard_filters(false).build();
        let describe = |path: PathBuf| {
            let target = fs::read_link(&path).map(|it| it.as_os_str().as_bytes().to_vec());
            let content = target.or_else(|_| fs::read(&path)).unwrap_or_default();
            let mode = path.symlink_metadata().unwrap().mode();
            (path, (mode, content))
        };
        walk.map(|entry| describe(entry.unwrap().into_path())).collect()
    }

    fn stored_bytes(&self) -> u64 {
        self.snapshots.stored_bytes()
    }
}

fn span_of(prompt: Seq) -> Span {
    Span { prompt, is_shared: false, head: None }
}

fn actions(plan: &Plan) -> Vec<(String, UndoAction)> {
    plan.files(false).into_iter().map(|it| (it.path, it.action)).collect()
}

fn changed_since(plan: &Plan) -> Vec<String> {
    plan.files(false).into_iter().filter(|it| it.changed_since).map(|it| it.path).collect()
}

#[test]
fn every_kind_of_change_is_taken_back() {
    let odd = OsStr::from_bytes(b"caf\xe9\n.txt");
    let files = ["edited", "run.sh", "gone/deep/a", "to-folder", "to-file/a", "to-link", ".hidden"];
    let world = World::with(&files.map(|name| (name, name)));
    world.write(odd, [0, 255]);
    fs::create_dir(world.path("empty")).unwrap();
    fs::set_permissions(world.path("gone"), Permissions::from_mode(0o700)).unwrap();
    symlink("edited", world.path("link")).unwrap();
    let before = world.state();

    world.span(1, || {
        ["gone", "empty", "to-folder", "to-file", "to-link", "link"]
            .iter()
            .for_each(|it| world.remove(it));
        ["edited", "new/deep/a", "to-folder/a", "to-file", ".hidden"]
            .iter()
            .for_each(|it| world.write(it, "x"));
        world.write(odd, "x");
        fs::set_permissions(world.path("run.sh"), Permissions::from_mode(0o755)).unwrap();
        ["to-link", "link"].iter().for_each(|it| symlink("nowhere", world.path(it)).unwrap());
    });
    assert_eq!(world.undo(&[1]), [""; 0]);
    assert_eq!(world.state(), before);
}

#[test]
fn a_rename_that_changes_only_the_case_is_taken_back() {
    let world = World::with(&[("readme", "0"), ("src/a", "1")]);
    let before = world.state();
    world.span(1, || {
        for name in ["readme", "src"] {
            fs::rename(world.path(name), world.path(name.to_uppercase())).unwrap();
        }
    });
    world.undo(&[1]);
    assert_eq!(world.state(), before);
}

#[test]
fn a_file_that_comes_after_the_plan_is_saved_too() {
    let world = World::with(&[("a", "0")]);
    world.span(1, || world.remove("a"));
    let plan = world.plan(&[1]);
    world.write("a", "mine");
    assert_eq!(world.read(plan.restore().unwrap().unwrap().join("a")), "mine");
}

#[test]
fn a_change_that_keeps_the_size_and_the_time_is_seen() {
    let world = World::with(&[("a", "one")]);
    let modified = world.path("a").metadata().unwrap().modified().unwrap();
    world.span(1, || {
        world.write("a", "two");
        fs::File::open(world.path("a")).unwrap().set_modified(modified).unwrap();
    });
    world.undo(&[1]);
    assert_eq!(world.read("a"), "one");
}

#[test]
fn prompts_go_back_one_by_one_or_together_and_the_users_own_files_stay() {
    let world = World::with(&[("a", "0"), ("mine", "old")]);
    for prompt in 1..=3 {
        world.span(prompt, || world.write("a", prompt.to_string()));
        world.write("mine", format!("after {prompt}"));
    }
    world.undo(&[3]);
    assert_eq!(world.read("a"), "2");
    world.undo(&[1, 2]);
    assert_eq!([world.read("a"), world.read("mine")], ["0", "after 3"]);
}

#[test]
fn a_file_that_somebody_else_changed_after_or_between_spans_stands_in_the_way() {
    let names = ["after", "between", "deleted", "plain"];
    let world = World::with(&names.map(|name| (name, "0")));
    world.span(1, || names.iter().for_each(|name| world.write(name, "1")));
    world.write("between", "mine");
    world.span(1, || world.write("between", "mine and theirs"));
    world.write("after", "mine");
    world.remove("deleted");

    let mut plan = world.plan(&[1]);
    assert_eq!(changed_since(&plan), names[..3]);
    assert!(!plan.keep(&["after".into()], OnChanged::Refuse).unwrap());
    assert!(matches!(plan.keep(&["afetr".into()], OnChanged::Keep), Err(Error::NotInPlan(_))));
    assert!(plan.keep(&[], OnChanged::Keep).unwrap());
    plan.restore().unwrap();
    assert_eq!([world.read("after"), world.read("plain")], ["mine", "0"]);

    let mut plan = world.plan(&[1]);
    assert!(plan.keep(&[], OnChanged::Overwrite).unwrap());
    let saved_in = plan.restore().unwrap().unwrap();
    assert_eq!(names.map(|name| world.read(name)), ["0"; 4]);
    assert_eq!(world.read(saved_in.join("between")), "mine and theirs");
    assert_eq!(world.read(saved_in.with_file_name("1").join("plain")), "1");
}

#[test]
fn a_span_that_a_crash_left_open_vouches_for_nothing() {
    let world = World::with(&[("a", "0")]);
    world.begin(1);
    world.write("a", "whose?");
    world.recorder.take();
    assert_eq!(changed_since(&world.plan(&[1])), ["a"]);
    world.span(2, || world.write("b", "1"));
    assert_eq!(changed_since(&world.plan(&[1, 2])), ["a"]);
}

#[test]
fn ignored_files_come_back_and_only_what_a_build_makes_again_is_left_out() {
    let kept = [".env", "dev.db", "data/deep/rows", "src/build/plan.rs", "vendor/lib/a.c"];
    let generated = ["dist/app.js", "node_modules/a/index.js", "tools/pyvenv.cfg"];
    let world = World::with(&[(".gitignore", ".env\n*.db\ndata/\n/dist\ntools\nvendor")]);
    kept.iter().for_each(|path| world.write(path, path));
    let before = world.state();
    generated.iter().for_each(|path| world.write(path, path));
    let tops = kept.iter().chain(&generated).map(|path| path.split('/').next().unwrap());
    world.span(1, || tops.for_each(|top| world.remove(top)));
    assert!(world.undo(&[1])[0].ends_with(": dist, node_modules, tools."));
    assert_eq!(world.state(), before);
}

#[test]
fn a_folder_that_stops_being_left_out_is_not_taken_for_new() {
    let world = World::with(&[(".gitignore", "build/"), ("build/deep/rows", "1")]);
    let before = world.state();
    world.span(1, || {
        world.remove(".gitignore");
        world.recorder().watcher.mark("");
    });
    assert_eq!(world.undo(&[1]), [""; 0]);
    assert_eq!(world.state(), before);
}

#[test]
fn a_folder_that_starts_being_left_out_is_not_taken_for_deleted() {
    let world = World::with(&[("build/same", "0"), ("build/other", "0")]);
    world.span(1, || {
        world.write(".gitignore", "build/");
        world.recorder().watcher.mark("");
    });
    world.write("build/other", "mine");
    let plan = world.plan(&[1]);
    assert_eq!(actions(&plan), [(".gitignore".into(), Delete), ("build/other".into(), Restore)]);
    assert_eq!(changed_since(&plan), ["build/other"]);
}

#[test]
fn what_no_snapshot_holds_is_left_alone_and_named() {
    let world = World::with(&[("a", "0"), ("node_modules/a", "0"), (".git/HEAD", "0")]);
    fs::File::create(world.path("large")).unwrap().set_len(item::MAX_FILE_BYTES + 1).unwrap();
    world.span(1, || {
        ["node_modules/a", ".git/HEAD"].iter().for_each(|path| world.write(path, "1"));
        fs::rename(world.path("large"), world.path("moved")).unwrap();
    });
    let after = world.state();
    let plan = world.recorder().plan(&[1], &["node_modules/a".into(), "a".into()].into()).unwrap();
    let warning = &plan.warnings()[0];
    assert!(
        warning.contains("16 MiB") && warning.ends_with(": large, moved, node_modules/a."),
        "{warning}"
    );
    assert_eq!(plan.restore().unwrap(), None);
    assert_eq!(world.state(), after);
}

#[cfg(target_os = "linux")]
#[test]
fn a_later_snapshot_lists_only_what_has_changed() {
    let world = World::with(&[("src/a", "0")]);
    (0..200).for_each(|number| world.write(format!("{number}/a"), "0"));
    // A snapshot asks this before each folder that it lists and each file that it copies.
    let steps_of_turn = |next: Option<Span>| {
        let steps = std::cell::Cell::new(0);
        world.recorder().turn(next.as_ref(), &|| steps.replace(steps.get() + 1) > 1000).unwrap();
        steps.get()
    };
    assert_eq!(steps_of_turn(Some(span_of(1))), 402);
    world.write("src/a", "1");
    assert_eq!(steps_of_turn(None), 1);
}

#[test]
fn changes_are_found_in_moved_folders_and_under_other_names_and_with_no_watches() {
    for is_watched in [true, false] {
        let world = World::with(&[("old/deep/a", "0"), ("first", "0"), ("gone/a", "0")]);
        fs::hard_link(world.path("first"), world.path("second")).unwrap();
        if !is_watched {
            world.recorder().watcher.unsubscribe();
        }
        world.span(1, || {
            fs::rename(world.path("old"), world.path("new")).unwrap();
            fs::rename(world.path("gone"), world.path("../gone")).unwrap();
        });
        world.span(2, || ["new/deep/a", "../gone/a"].iter().for_each(|it| world.write(it, "1")));
        world.span(3, || world.write("first", "1"));
        assert_eq!(actions(&world.plan(&[2])), [("new/deep/a".into(), Restore)]);
        assert_eq!(
            actions(&world.plan(&[3])),
            [("first".into(), Restore), ("second".into(), Restore)]
        );
    }
}

#[test]
fn a_change_is_found_after_more_events_than_the_system_queues() {
    let world = World::with(&[("busy/0", ""), ("busy/1", ""), ("quiet/a", "0")]);
    let queued = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events");
    world.span(1, || {
        for number in 0..queued.map_or(0, |it| it.trim().parse().unwrap()) {
            fs::File::options()
                .write(true)
                .open(world.path(format!("busy/{}", number % 2)))
                .unwrap();
        }
        world.write("quiet/a", "1");
    });
    assert_eq!(actions(&world.plan(&[1])), [("quiet/a".into(), Restore)]);
}

#[test]
fn a_change_in_a_shared_span_may_be_anybodys() {
    let world = World::with(&[("a", "0"), ("b", "0")]);
    world.begin(1);
    world.write("a", "1");
    world.recorder().turn(Some(&Span { is_shared: true, ..span_of(1) }), &|| false).unwrap();
    world.write("b", "whose?");
    world.span(1, || {});
    assert_eq!(changed_since(&world.plan(&[1])), ["b"]);
}

#[test]
fn a_nested_repository_comes_back_as_one_with_packs_of_any_size_and_at_no_cost() {
    let world = World::with(&[("lib/.git/HEAD", "0"), ("lib/.git/refs/heads/node_modules/x", "0")]);
    world.write("lib/.git/objects/pack/pack-1.pack", vec![7; item::MAX_FILE_BYTES as usize + 1]);
    let before = world.state();
    world.span(1, || world.remove("lib"));
    assert!(world.stored_bytes() < 1 << 17);
    assert_eq!(actions(&world.plan(&[1])), [("lib/.git".into(), Recreate)]);
    assert_eq!(world.undo(&[1]), [""; 0]);
    assert!(world.state() == before);
}

#[test]
fn a_nested_repository_is_restored_whole_or_not_at_all_and_keeps_its_objects() {
    let world =
        World::with(&["lib/.git/index", "lib/.git/HEAD", "lib/.git/main"].map(|it| (it, "0")));
    world.span(1, || world.write("lib/.git/index", "refreshed"));
    assert_eq!(actions(&world.plan(&[1])), []);

    let changed = ["lib/.git/HEAD", "lib/.git/main", "lib/.git/objects/ab/cd"];
    world.span(2, || changed.iter().for_each(|path| world.write(path, "1")));
    world.write("lib/.git/main", "mine");
    let mut plan = world.plan(&[2]);
    assert_eq!(changed_since(&plan), ["lib/.git"]);
    plan.keep(&[], OnChanged::Keep).unwrap();
    plan.restore().unwrap();
    assert_eq!(changed.map(|path| world.read(path)), ["1", "mine", "1"]);
    plan.keep(&[], OnChanged::Overwrite).unwrap();
    plan.restore().unwrap();
    assert_eq!(changed.map(|path| world.read(path)), ["0", "0", "1"]);
}

#[test]
fn nothing_is_written_or_deleted_through_a_link() {
    let world = World::with(&[("src/a", "0"), ("../outside/a", "theirs"), ("../outside/b", "1")]);
    world.span(1, || ["src/a", "src/b"].iter().for_each(|path| world.write(path, "1")));
    world.remove("src");
    symlink("../outside", world.path("src")).unwrap();

    let mut plan = world.plan(&[1]);
    assert!(!plan.keep(&[], OnChanged::Refuse).unwrap());
    assert!(matches!(plan.restore(), Err(Error::Partial { count: 1, .. })));
    assert_eq!([world.read("../outside/a"), world.read("../outside/b")], ["theirs", "1"]);
}

#[test]
fn a_folder_that_took_a_files_place_keeps_what_the_user_put_in_it() {
    let world = World::with(&[("a", "0")]);
    world.span(1, || {
        world.remove("a");
        world.write("a/theirs", "1");
    });
    world.write("a/mine", "mine");
    assert!(matches!(world.plan(&[1]).restore(), Err(Error::Partial { count: 1, .. })));
    assert_eq!(fs::read_dir(world.path("")).unwrap().count(), 1);
    assert_eq!(world.read("a/mine"), "mine");
}

#[test]
fn diffs_go_forwards_for_the_changes_and_backwards_for_a_preview() {
    let world = World::with(&[("a", "one\n"), ("image", "\0")]);
    world.span(1, || {
        [("a", "two\n"), ("b", "new\n"), ("image", "\0\0")]
            .iter()
            .for_each(|it| world.write(it.0, it.1))
    });
    let plan = world.plan(&[1]);
    assert_eq!(
        plan.diff(),
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+new\n\
         --- a/image\n+++ b/image\nBinary or large files a/image and b/image differ\n"
    );
    let diffs: Vec<_> = plan.files(true).into_iter().map(|file| file.diff).collect();
    assert_eq!(diffs[1].as_deref(), Some("--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-new\n"));
    assert_eq!(diffs[2], None);
}

#[test]
fn in_a_folder_that_is_too_large_the_source_is_kept_and_the_rest_is_named() {
    let source = "x".repeat(50_000);
    let world = World::with(&[("src/main.rs", &source), ("model", &"x".repeat(2 << 20))]);
    (0..600).for_each(|number| world.write(format!("data/{number}"), format!("{number:4000}")));
    assert!(world.begin(1) > 300);
    world.span(1, || ["src", "model"].iter().for_each(|path| world.remove(path)));
    assert!(world.undo(&[1])[0].ends_with("): model."));
    assert_eq!(world.read("src/main.rs"), source);
    assert!(world.stored_bytes() < 3 << 19);
}

#[test]
fn a_crowd_of_empty_files_does_not_use_up_the_sources_time() {
    let world = World::with(&[("src/main.rs", "source")]);
    (0..200).for_each(|number| world.write(format!("data/{number}"), ""));
    let asked = std::cell::Cell::new(0);
    world.recorder().turn(Some(&span_of(1)), &|| asked.replace(asked.get() + 1) >= 20).unwrap();
    world.span(1, || world.remove("src"));
    world.undo(&[1]);
    assert_eq!(world.read("src/main.rs"), "source");
}

#[test]
fn what_git_holds_is_not_copied_until_an_undo_needs_it() {
    let files = ["edited", "removed", "same", "touched"].map(|it| (it, it.repeat(100_000)));
    let world = World::with(&[("converted", "crlf\r\n")]);
    files.iter().for_each(|(path, content)| world.write(path, content));
    let before = world.state();
    let lender = Committed([&files[..], &[("converted", "crlf\n".into())]].concat());
    world.recorder.replace(Some(Recorder::new(world.snapshots.clone(), Arc::new(lender))));
    // A file that has only just changed may differ from what git saw.
    while !take::has_settled(&world.path("touched").metadata().unwrap(), SystemTime::now()) {}

    assert_eq!(world.begin(1), 0);
    assert!(world.stored_bytes() < 1 << 17);
    world.span(1, || {
        ["edited", "converted"].iter().for_each(|path| world.write(path, "1"));
        world.write("touched", &files[3].1);
        world.remove("removed");
    });
    assert_eq!(world.plan(&[1]).files(false).len(), 3);
    assert_eq!(world.undo(&[1]), [""; 0]);
    assert!(world.state() == before);
}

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
fn mushers_own_files_are_left_out_of_a_workspace_that_holds_them() {
    let mut world = World::with(&[("../credentials", "0")]);
    world.snapshots.workspace = world.root.path().canonicalize().unwrap();
    world.snapshots.excluded = vec![world.root.path().join("credentials")];
    world.span(1, || world.write("credentials", "1"));
    assert_eq!(world.plan(&[1]).files(false), []);
}
