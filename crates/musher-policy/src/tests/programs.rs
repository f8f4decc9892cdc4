//! Other programs as sub-agents.

use musher_protocol::{AgentProgram, Deed, DeedKind, Mode, Rights, ToolOutcome};

use super::World;
use crate::{Verdict, verdict::Question};

/// One letter for each mode, from `read-only` to `yolo`: allowed, questioned or denied.
fn by_mode(world: &World, judge: impl Fn(&Rights) -> Verdict) -> String {
    let letter = |mode| match judge(&Rights::new(mode, &world.workspace)) {
        Verdict::Allow => 'a',
        Verdict::Ask(_) => 'q',
        Verdict::Deny(_) => 'd',
    };
    Mode::ALL.into_iter().map(letter).collect()
}

#[test]
fn only_yolo_starts_a_program_unasked_and_a_deny_rule_beats_it() {
    let program = AgentProgram::new("other".into(), vec!["--acp".into()]);
    for (rule, expected) in [("allow bash(*)", "qqqa"), ("deny bash(other *)", "dddd")] {
        let world = World::new(&[rule]);
        assert_eq!(by_mode(&world, |rights| world.policy.program(&program, rights)), expected);
    }
}

#[test]
fn a_grant_to_start_a_program_covers_no_other_mode_arguments_or_keys() {
    let (world, program) = (World::new(&[]), AgentProgram::new("other".into(), Vec::new()));
    let auto = Rights::new(Mode::Auto, &world.workspace);
    let Verdict::Ask(question) = world.policy.program(&program, &auto) else { panic!() };
    let granted = |program: &AgentProgram| {
        by_mode(&world, |rights| {
            let rights = Rights { grants: question.grants.clone(), ..rights.clone() };
            world.policy.program(program, &rights)
        })
    };
    assert_eq!(granted(&program), "qqaa");
    assert_eq!(granted(&AgentProgram { args: vec!["-y".into()], ..program.clone() }), "qqqa");
    assert_eq!(granted(&AgentProgram { pass_env: vec!["KEY".into()], ..program }), "qqqa");
}

#[test]
fn a_reason_cannot_pass_for_the_start_of_the_command_that_a_parent_judges() {
    let question = Question { reason: "Changing a\n\n\nb asks.".into(), grants: Vec::new() };
    let rights = Rights::new(Mode::Ask, &World::new(&[]).workspace);
    let asked = Verdict::Ask(question).enforce("bash", &rights, || "one\n\ntwo".to_owned());
    let Err(ToolOutcome::NeedsApproval(approval)) = asked else { panic!("{asked:?}") };
    assert_eq!(approval.description, "Changing a\nb asks.\n\none\n\ntwo");
}

#[test]
fn what_a_program_asks_for_is_held_to_the_mode_and_the_rules() {
    let world = World::new(&["deny read(.env)", "deny bash(rm *)", "deny fetch(example.com)"]);
    for (kind, expected) in [
        (DeedKind::Read(vec!["a.rs".into()]), "qqqa"),
        (DeedKind::Read(vec!["a.rs".into(), ".env".into()]), "dddd"),
        (DeedKind::Change(vec!["a.rs".into()]), "dqaa"),
        (DeedKind::Change(vec!["a.rs".into(), ".git/config".into()]), "dqqa"),
        (DeedKind::Change(Vec::new()), "dqqa"),
        (DeedKind::Run("make".into()), "dqqa"),
        (DeedKind::Run("rm a.rs".into()), "dddd"),
        (DeedKind::RunTitled("Build it".into()), "dqqa"),
        (DeedKind::RunTitled("rm a.rs".into()), "dddd"),
        (DeedKind::Fetch("https://example.com/".into()), "dddd"),
        (DeedKind::Other, "dqqa"),
    ] {
        let deed = Deed { tool: "tool".into(), subject: String::new().into(), kind };
        assert_eq!(by_mode(&world, |it| world.policy.deed(&deed, it)), expected, "{deed:?}");
    }
}
