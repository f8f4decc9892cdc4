//! Rules as written, tool names and URLs.

use musher_protocol::{Extensions, Guarded, Mode, Permissions};

use super::{Kind, Kind::*, World, grants, kind};
use crate::Policy;

fn fetch(world: &World, mode: Mode, url: &str, is_private: bool) -> Kind {
    kind(&world.policy.url(&url.parse().unwrap(), is_private, &world.rights(mode)))
}

#[test]
fn a_bad_rule_is_refused_with_its_fix() {
    let cases = [
        ("Bash(ls)", "Did you mean `bash`?"),
        ("raed(.env)", "Did you mean `read`?"),
        ("git status", "`bash(git status *)`"),
        ("bash(ls", "must end with `)`"),
        ("bash()", "write `bash` alone"),
        ("agent( )", "put a name in it"),
        ("read([a)", "Put `\\` before"),
        ("read(a/../b)", "only stand at the start"),
        ("read($HOME/.ssh)", "Write `~/`"),
        ("grep(.env)", "write `read(.env)`"),
        ("fetch(ftp://example.com)", "only `http://`"),
        ("fetch(example.com:web)", "not a number"),
        ("fetch(two words)", "write a domain"),
        ("mcp__docs__find(a)", "takes no pattern"),
        ("deploy", "`tool(NAME)`"),
        ("tool(bash)", "a custom tool's name"),
        ("mcp__", "mcp__SERVER__TOOL"),
    ];
    for (rule, fix) in cases {
        let permissions = Permissions { deny: vec![rule.into()], ..Permissions::default() };
        let (guarded, extensions) = (Guarded::default(), Extensions::default());
        let app = std::path::Path::new("/app");
        let error =
            Policy::new(&[permissions], &guarded, super::TOOLS, &extensions, app, app).unwrap_err();
        let error = error.to_string();
        assert!(
            error.contains(fix) && error.contains(rule) && error.contains("permissions.deny"),
            "{error}"
        );
    }
}

#[test]
fn a_bare_name_is_about_every_call_of_that_tool() {
    let world = World::new(&["deny bash", "deny write", "ask read", "deny fetch", "deny grep"]);
    assert_eq!(kind(&world.run(Mode::Yolo, "ls")), Deny);
    assert_eq!(world.write(Mode::Yolo, "a"), Deny);
    assert_eq!(world.read(Mode::Auto, "a"), Ask);
    assert_eq!(fetch(&world, Mode::Yolo, "https://example.com", false), Deny);
    let tool = |name| kind(&world.policy.tool(name, &world.rights(Mode::Auto)));
    assert_eq!([tool("grep"), tool("glob")], [Deny, Allow]);

    let world = World::new(&["allow bash", "allow edit"]);
    assert_eq!(kind(&world.run(Mode::Ask, "A=1 make > log")), Allow);
    assert_eq!([world.write(Mode::Ask, "a"), world.write(Mode::Ask, "../a")], [Allow, Ask]);
}

#[test]
fn a_url_rule_matches_part_by_part() {
    let world = World::new(&[
        "deny fetch(Bad.example)",
        "deny fetch(https://*.example.org/admin/*)",
        "ask fetch(example.net:8080)",
        "allow fetch",
    ]);
    let cases = [
        ("http://bad.example", Deny),
        ("https://good.example@www.BAD.example.:444/a", Deny),
        ("https://notbad.example/bad.example", Allow),
        ("https://a.example.org/admin/b?c", Deny),
        ("https://a.example.org/x/../%61dmin/", Deny),
        ("https://a.example.org/docs", Allow),
        ("https://example.com/a.example.org/admin/", Allow),
        ("http://example.net:8080/", Ask),
        ("http://example.net/", Allow),
    ];
    for (url, expected) in cases {
        assert_eq!(fetch(&world, Mode::Auto, url, false), expected, "{url}");
    }
}

#[test]
fn a_private_address_is_asked_unless_a_rule_or_grant_names_it() {
    let world = World::new(&["allow fetch(localhost:3000)", "allow fetch([::1])"]);
    let kinds = |url| Mode::ALL.map(|mode| fetch(&world, mode, url, true));
    assert_eq!(kinds("http://localhost:3000/a"), [Ask, Allow, Allow, Allow]);
    assert_eq!(kinds("http://[::1]:9/"), [Ask, Allow, Allow, Allow]);
    assert_eq!(kinds("http://localhost:4000/a"), [Ask, Ask, Ask, Allow]);

    let mut rights = world.rights(Mode::Auto);
    rights.grants =
        grants(world.policy.url(&"http://localhost:4000/a".parse().unwrap(), true, &rights));
    let judge = |url: &str| kind(&world.policy.url(&url.parse().unwrap(), true, &rights));
    assert_eq!([judge("http://localhost:4000/b"), judge("http://localhost:4001/a")], [Allow, Ask]);
}

#[test]
fn a_public_host_is_asked_unless_the_person_a_setting_or_the_list_of_documentation_names_it() {
    let mut world = World::new(&["allow fetch(allowed.example)"]);
    world.policy = world.policy.clone().with_hosts(&["listed.example".into()]);
    let cases = [
        ("https://other.example/", Ask),
        ("https://www.allowed.example/", Allow),
        ("http://listed.example:8080/", Allow),
        ("https://www.listed.example/", Ask),
        ("https://docs.python.org/3/", Allow),
        ("http://docs.python.org/3/", Ask),
        ("https://docs.python.org.other.example/", Ask),
        ("https://named.example/a?b#c", Allow),
        ("https://named.example/a?data", Ask),
    ];
    for mode in [Mode::ReadOnly, Mode::Ask, Mode::Auto] {
        let mut rights = world.rights(mode);
        rights.urls = vec!["https://NAMED.example/a?b".into()];
        for (url, expected) in &cases {
            let verdict = world.policy.url(&url.parse().unwrap(), false, &rights);
            assert_eq!(kind(&verdict), *expected, "{url}");
        }
    }
    assert_eq!(fetch(&world, Mode::Yolo, "https://other.example/", false), Allow);
}
