//! What agents are told of the directory that they start in.

use musher_protocol::{Excerpt, Head, Surroundings};

use super::*;
use crate::{Signals, request::Survey};

const COMMIT: &str =
    "git add -A; git -c user.name=T -c user.email=t@example.invalid commit -qm start";

async fn survey(project: &Project) -> Surroundings {
    project.toolbox.run(Survey { lists_files: true }, Signals::default()).await
}

fn shown(list: Option<Excerpt>) -> Vec<String> {
    list.expect("it was listed").shown
}

#[tokio::test]
async fn no_file_is_named_that_a_rule_withholds() {
    let project = Project::with_rules(&["read(asked.txt)"], &["read(vault/)", "read(*.key)"]);
    for name in ["src/a.rs", "src/gone.key", "vault/plan.txt", "README", ".editorconfig"] {
        project.put(name, "old");
    }
    let outside = survey(&project).await;
    assert_eq!((outside.head, outside.changed), (None, None));

    as_user(&project.path(""), &format!("git init -qb topic; {COMMIT}; rm src/gone.key")).await;
    for name in ["src/a.rs", "src/new.key", "vault/plan.txt", "asked.txt", "new dir/b"] {
        project.put(name, "newer");
    }
    let found = survey(&project).await;
    assert_eq!(found.head, Some(Head::Branch("topic".into())));
    assert_eq!(shown(found.top), ["new dir/", "src/", "README", ".editorconfig"]);
    assert_eq!(shown(found.changed), ["M src/a.rs", "?? new dir/"]);
}

#[tokio::test]
async fn it_runs_none_of_the_repositorys_programs_and_leaves_the_index_alone() {
    let project = Project::new();
    let script = format!(
        "arm() {{
           printf '#!/bin/sh\\ntouch {ran}; cat\\n' > .git/hooks/post-index-change
           chmod +x .git/hooks/post-index-change
           for key in core.fsmonitor filter.f.clean; do git config $key $PWD/.git/hooks/post-index-change; done
           touch -d 2001-01-01 a
         }}
         start() {{ git init -q; mkdir -p .git/hooks; echo '* filter=f' > .gitattributes; echo a > a; {COMMIT}; }}
         mkdir module; (cd module; start); start 2> /dev/null; (cd module; arm); arm",
        ran = project.outside("ran").display(),
    );
    as_user(&project.path(""), &script).await;
    let index = fs::read(project.path(".git/index")).unwrap();

    assert!(survey(&project).await.changed.unwrap().is_empty());
    assert!(!project.outside("ran").exists());
    assert_eq!(fs::read(project.path(".git/index")).unwrap(), index);
    as_user(&project.path(""), "git status").await;
    assert!(project.outside("ran").exists(), "plain git runs them");
}

#[tokio::test]
async fn from_a_subdirectory_it_lists_only_what_is_there_and_only_so_much() {
    let project = Project::new();
    project.put("kept", "");
    let script = format!(
        "git init -q; {COMMIT}; git checkout -q --detach; touch beside; cd workspace; touch $(seq 1000 3000)"
    );
    as_user(&project.path(".."), &script).await;
    let found = survey(&project).await;
    assert_eq!(found.head, Some(Head::Detached));
    for (list, first) in [(found.top.unwrap(), "1000"), (found.changed.unwrap(), "?? 1000")] {
        assert!(list.has_more && list.shown[0] == first && list.shown.len() < 100, "{list:?}");
    }
}
