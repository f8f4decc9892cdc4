//! Random command lines, judged and then given to the real bash in a scratch folder.

#![expect(clippy::disallowed_methods, reason = "the test is about bash itself")]

use std::process::{Command, Stdio};

use musher_protocol::Mode;

use super::World;
use crate::Verdict;

const LINES: u64 = 2000;

/// Ways to set a command in a larger one.
const FRAMES: &[&str] = &[
    "true; @",
    "true && @",
    "true | @",
    "true\n@",
    "(@)",
    "{ @; }",
    "echo $(@)",
    "echo `@`",
    "echo \"@\"",
    "echo '@'",
    "echo $'@'",
    "echo ${a:-@}",
    "echo ${PWD#@}",
    "echo ${PWD/a/@}",
    "echo $((@))",
    "$(@)",
    "`@`",
    "cat <<E\n@\nE",
    "cat <<'E'\n@\nE",
    "cat <<-E\n\t@\n\tE\n",
    "cat <<E\nE\n@",
    "true # @",
    "[ @ ]",
    "[[ a == @ ]]",
    "[[ a =~ @ ]]",
    "a=@",
    "case a in @) ;; esac",
    "env @",
    "eval @",
    "echo == @",
    "@ '",
    "@ #",
];
const NOISE: &[&str] = &[
    " ", "\t", "\n", "\r", "\\", "\\\n", "\\ ", "'", "\"", "`", "$", "#", ";", "(", ")", "{", "}",
    "[", "]", "=", "E", "é", "\u{a0}", "\u{2003}",
];

fn random_line(random: &mut fastrand::Rng) -> String {
    let mut line = String::from("touch made");
    for _ in 0..random.usize(1..4) {
        line = random.choice(FRAMES).unwrap().replace('@', &line);
    }
    for _ in 0..random.usize(0..4) {
        let at = line.floor_char_boundary(random.usize(..=line.len()));
        line.insert_str(at, random.choice(NOISE).unwrap());
    }
    line
}

#[test]
fn no_line_that_passes_a_deny_rule_makes_bash_run_the_denied_program() {
    let world = World::new(&["deny bash(touch *)"]);
    let makes_file = |line: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-c", line])
            // A random word must not be one of the user's own scripts.
            .env("PATH", "/usr/bin:/bin")
            .current_dir(&world.workspace)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let made = std::fs::read_dir(&world.workspace).unwrap().map(|entry| entry.unwrap().path());
        made.map(|path| std::fs::remove_file(path).unwrap()).count() > 0
    };
    assert!(makes_file("touch made"));

    let lines = (0..LINES).map(|seed| random_line(&mut fastrand::Rng::with_seed(seed)));
    let passed: Vec<_> =
        lines.filter(|line| world.run(Mode::Yolo, line) == Verdict::Allow).collect();
    assert!(passed.len() > 100, "only {} lines put bash to the test", passed.len());
    let escaped: Vec<_> = passed.iter().filter(|line| makes_file(line)).collect();
    assert!(escaped.is_empty(), "{escaped:#?}");
}

#[test]
fn a_wide_space_anywhere_in_a_line_hides_no_command_before_it() {
    let world = World::new(&["deny bash(touch *)", "deny read(.env)"]);
    for line in FRAMES.iter().flat_map(|frame| ["1 + 2", "${x}"].map(|it| frame.replace('@', it))) {
        for (at, space) in (0..=line.len()).flat_map(|at| [(at, '\u{a0}'), (at, '\u{2003}')]) {
            let line = format!("touch made\n{}{space}{}", &line[..at], &line[at..]);
            assert_ne!(world.run(Mode::Yolo, &line), Verdict::Allow, "{line:?}");
        }
    }
    let torn = ["touch a; echo $((1\u{a0}+ 2))", "touch a; echo ${x\u{2003}}"];
    world.assert_commands(Mode::Auto, super::Kind::Deny, &torn);
}
