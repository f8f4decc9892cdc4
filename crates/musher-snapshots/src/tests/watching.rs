//! Finding what has changed.

use super::*;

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

/// One with 201 folders, each of which holds a file.
#[cfg(target_os = "linux")]
fn wide_world() -> World {
    let world = World::with(&[("src/a", "0")]);
    (0..200).for_each(|number| world.write(format!("{number}/a"), "0"));
    world
}

/// How many folders a turn lists and files it copies. It asks before each whether to go on.
#[cfg(target_os = "linux")]
fn steps_of_turn(world: &World, next: Option<Span>) -> usize {
    let steps = std::cell::Cell::new(0);
    world.recorder().turn(next.as_ref(), &|| steps.replace(steps.get() + 1) > 1000).unwrap();
    steps.get()
}

#[cfg(target_os = "linux")]
#[test]
fn a_later_snapshot_lists_only_what_has_changed() {
    let world = wide_world();
    assert_eq!(steps_of_turn(&world, Some(span_of(1))), 402);
    world.write("src/a", "1");
    assert_eq!(steps_of_turn(&world, None), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_hard_link_costs_only_a_look_at_the_files_other_names() {
    let world = wide_world();
    world.begin(1);
    fs::hard_link(world.path("src/a"), world.path("0/b")).unwrap();
    world.write("0/b", "1");
    assert_eq!(steps_of_turn(&world, None), 2);
    assert_eq!(actions(&world.plan(&[1])), [("0/b".into(), Delete), ("src/a".into(), Restore)]);
}

#[cfg(target_os = "linux")]
#[test]
fn after_a_preparation_the_first_span_lists_only_what_has_changed() {
    let world = wide_world();
    world.recorder().prepare(&|| false).unwrap();
    world.write("src/a", "the person's");
    assert_eq!(steps_of_turn(&world, Some(span_of(1))), 1);
    world.span(1, || world.write("src/a", "the agent's"));
    world.undo(&[1]);
    assert_eq!(world.read("src/a"), "the person's");
}

#[test]
fn a_cancelled_preparation_leaves_the_first_span_whole() {
    for steps in 0..4 {
        let (world, asked) = (World::with(&[("src/a", "0")]), std::cell::Cell::new(0));
        let prepared = world.recorder().prepare(&|| asked.replace(asked.get() + 1) >= steps);
        assert!(matches!(prepared, Err(Error::Cancelled)), "{steps}");
        world.span(1, || world.write("src/a", "1"));
        world.undo(&[1]);
        assert_eq!(world.read("src/a"), "0");
    }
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
