use super::World;
use crate::lsp::Question;

#[tokio::test]
async fn only_the_errors_that_an_edit_brings_are_new_however_the_server_gives_them() {
    for habit in ["push", "pull", "junk", "loading"] {
        let world = World::new(habit);
        let (first, second) = ("BAD old\n", "fine\nBAD old\nBAD fresh\nODD style\n");
        assert_eq!(world.edit(first, second).await.unwrap(), ["3: fresh at 3"], "{habit}");
        let third = format!("{second}BAD old\n");
        assert_eq!(world.edit(second, &third).await.unwrap(), ["5: old at 5"], "{habit}");
        assert!(world.edit(&third, "fine\n").await.unwrap().is_empty(), "{habit}");
    }
}

#[tokio::test]
async fn an_error_that_stays_on_an_edited_line_is_not_new_but_its_like_is() {
    let world = World::new("pull");
    assert!(world.edit("print(BAD old)", "print(BAD old, more)").await.unwrap().is_empty());
    assert_eq!(world.edit("print(BAD n1)", "print(BAD n2)").await.unwrap(), ["1: n2 at 1"]);
    assert_eq!(world.edit("print(BAD x)", "return BAD x + 1").await.unwrap(), ["1: x at 1"]);
}

#[tokio::test]
async fn an_error_that_a_command_brought_is_not_laid_on_the_next_edit() {
    let world = World::new("push");
    assert_eq!(world.edit("", "BAD first").await.unwrap(), ["1: first at 1"]);
    assert!(world.edit("BAD theirs", "BAD theirs\nfine").await.unwrap().is_empty());
}

#[tokio::test]
async fn two_edits_of_one_file_at_once_each_get_their_own_errors() {
    let world = World::new("push");
    let (a, b) = tokio::join!(world.edit("x", "BAD a"), world.edit("BAD a", "BAD a\nBAD b"));
    assert_eq!([a.unwrap(), b.unwrap()], [["1: a at 1"], ["2: b at 2"]]);
}

#[tokio::test]
async fn silence_after_a_clean_edit_is_no_failure_and_the_next_error_is_still_found() {
    let world = World::new("terse");
    assert!(world.edit("one", "two").await.unwrap().is_empty());
    assert_eq!(world.edit("two", "BAD three").await.unwrap(), ["1: three at 1"]);
}

#[tokio::test]
async fn a_server_that_never_publishes_does_not_pass_for_one_that_found_nothing() {
    let world = World::new("mute").with_timeout(3.0);
    assert!(world.edit("one", "BAD two").await.unwrap().is_empty());
    let error = world.ask(&world.put("b.toy", "BAD"), Question::Diagnostics).await.unwrap_err();
    assert!(error.contains("published nothing"), "{error}");
}
