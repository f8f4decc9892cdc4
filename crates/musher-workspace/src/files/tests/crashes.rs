use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use serde_json::json;

use super::edit;
use crate::{
    Signals,
    files::journal::{Journal, Patched},
    request::Recover,
    testing::Project,
};

fn home(project: &Project) -> PathBuf {
    project.outside("").with_file_name("layers")
}

async fn recover(project: &Project) -> Vec<String> {
    project.toolbox.run(Recover, Signals::default()).await
}

/// A project whose file `a`, also named `link`, holds `left` after a write that was cut off.
fn cut_off(old: &str, new: &str, left: &str) -> Project {
    let project = Project::new();
    let path = project.put("a", left);
    fs::hard_link(&path, project.path("link")).unwrap();
    drop(Journal::of_overwrite(&home(&project), &path, old.as_bytes(), new.as_bytes()).unwrap());
    project
}

#[tokio::test]
async fn a_write_in_place_that_was_cut_off_is_taken_back() {
    let (short, long) = ("s".repeat(5000), "l".repeat(9000));
    for (old, new, left) in [
        (&short, &long, format!("{short}{}", &long[5000..8192])),
        (&short, &long, format!("{short}{}", "\0".repeat(4000))),
        (&short, &long, format!("{}{}{}", &long[..4096], &short[4096..], &long[5000..])),
        (&long, &short, format!("{}{}", &short[..4096], &long[4096..])),
        (&long, &short, format!("{short}{}", &long[5000..])),
    ] {
        let project = cut_off(old, new, &left);
        assert!(recover(&project).await[0].ends_with("has been taken back"));
        assert_eq!([&project.text("a"), &project.text("link")], [old, old]);
        assert_eq!(Journal::abandoned_in(&home(&project)).count(), 0);
    }
}

#[tokio::test]
async fn a_whole_file_and_later_work_outlast_the_recovery() {
    let (old, new) = ("a = 1, b = 1", "a = 2, b = 2");
    for whole in [old, new] {
        let project = cut_off(old, new, whole);
        assert!(recover(&project).await.is_empty());
        assert_eq!(project.text("a"), whole);
    }
    for later in ["a = 2, b = 1", "a = 2, b = 2, c = 3", ""] {
        let project = cut_off(old, new, later);
        let news = recover(&project).await;
        assert_eq!(project.text("a"), later);
        assert_eq!(fs::read_to_string(news[0].split_once(" is in ").unwrap().1).unwrap(), old);
        assert!(recover(&project).await.is_empty());
    }
}

#[tokio::test]
async fn a_patch_that_was_cut_off_is_taken_back_in_every_file_that_has_not_changed_since() {
    let project = Project::new();
    let cases = [
        ("updated", Some("old"), Some("new"), Some("new")),
        ("new/created", None, Some("made"), Some("made")),
        ("deleted", Some("script"), None, None),
        ("not-reached", Some("as it was"), Some("due"), Some("as it was")),
        ("worked-on", Some("first"), Some("second"), Some("third")),
    ];
    let files = cases.map(|(name, old, new, left)| Patched {
        path: left.map_or_else(|| project.path(name), |text| project.put(name, text)),
        mode: old.map(|_| 0o750),
        new_folders: name.matches('/').count(),
        old: old.map(str::as_bytes),
        new: new.map(str::as_bytes),
    });
    drop(Journal::of_patch(&home(&project), &files).unwrap());

    let news = recover(&project).await.concat();
    let news = news.replace(project.path("").to_str().unwrap(), "");
    let expected = "a patch was cut off. It has been taken back in updated, new/created, deleted. \
                    These have changed since, and may hold part of it: worked-on.";
    assert_eq!((&*news, project.path("new").exists()), (expected, false));
    let found = files.each_ref().map(|file| fs::read_to_string(&file.path).unwrap_or("-".into()));
    assert_eq!(found, ["old", "-", "script", "as it was", "third"]);
    assert_eq!(files[2].path.metadata().unwrap().mode() & 0o777, 0o750);
    assert!(recover(&project).await.is_empty());
}

#[tokio::test]
async fn a_draft_is_removed_once_its_process_has_gone() {
    let project = Project::new();
    let draft = project.put(".musher-1.tmp", "half");
    let journal = Journal::of_draft(&home(&project), &draft).unwrap();
    recover(&project).await;
    assert!(draft.exists());
    drop(journal);
    assert!(recover(&project).await.is_empty());
    assert!(!draft.exists());
}

#[tokio::test]
async fn what_is_not_one_step_needs_a_note_and_no_note_outlasts_its_save() {
    let project = Project::new();
    let (agent, home) = (project.agent(), home(&project));
    fs::hard_link(project.put("a", "one"), project.path("link")).unwrap();
    project.put("b", "one");
    for name in ["a", "b"] {
        agent.ok("edit", edit(name, "one", "two")).await;
    }
    let patch = |prefix| {
        let files = format!("*** Add File: {prefix}1\n+1\n*** Add File: {prefix}2\n+2");
        json!({"patch": format!("*** Begin Patch\n{files}\n*** End Patch")})
    };
    agent.ok("apply_patch", patch("c")).await;
    assert_eq!(Journal::abandoned_in(&home).count(), 0);

    fs::remove_dir_all(&home).unwrap();
    fs::write(&home, "in the way").unwrap();
    assert!(agent.error("edit", edit("a", "two", "six")).await.contains("cannot be noted"));
    assert!(agent.error("apply_patch", patch("d")).await.contains("cannot be noted"));
    assert!(!project.path("d1").exists());
    agent.ok("edit", edit("b", "two", "six")).await;
    assert_eq!([project.text("link"), project.text("b")], ["two", "six"]);
}
