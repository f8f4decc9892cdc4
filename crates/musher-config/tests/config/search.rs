//! The `[search]` table.

use musher_config::Search;

use super::*;

#[test]
fn only_a_table_that_the_user_wrote_or_trusts_chooses_a_service() {
    let world = World::new().with("TAVILY_API_KEY", "t").with("MINE", "b\n");
    world.write(PROJECT_FILE, "[search]\napi = 'Brave'\napi_key_env = 'MINE'");
    assert_eq!(world.load().search, Search::Provider);
    assert_says(only(&world.load().warnings), "search.api");

    world.trust();
    let Search::Service(service) = world.load().search else { panic!() };
    assert_eq!(service.base_url, "https://api.search.brave.com");
    assert_eq!(service.key.unwrap().1.expose(), "b");
    assert!(world.load().guarded().variables.contains(&"MINE".into()));
}

#[test]
fn an_incomplete_table_turns_searching_off_and_names_the_fix() {
    for (table, fix) in [
        ("base_url = 'http://localhost'", "search.api"),
        ("api = 'searxng'", "search.base_url"),
        ("api = 'tavily'", "TAVILY_API_KEY is not set"),
    ] {
        let world = World::new();
        world.write(USER_FILE, format!("[search]\n{table}"));
        assert_eq!(world.load().search, Search::Off);
        assert_says(only(&world.load().warnings), fix);
    }
}
