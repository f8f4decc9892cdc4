//! News of MCP servers.

use std::sync::Arc;

use musher_kernel::{Kernel, Outcome};
use musher_protocol::{McpKnown, McpOffer, Mode, Source};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::{self, START, WORKSPACE};

#[test]
fn an_agent_hears_once_of_a_server_that_comes_up_and_again_after_a_compaction() {
    let (mut bench, mut root) = (Bench::usual(), fixtures::root());
    let scope = Arc::make_mut(&mut Arc::make_mut(&mut root.profile).mcp);
    scope.servers.insert("s".into(), McpKnown::default());
    bench.kernel =
        Kernel::create(bench.settings.clone(), START, root, Mode::Auto, WORKSPACE.into());
    (bench.journal, bench.ops) = Default::default();
    bench.prompt("begin");

    let offer = McpOffer::new(Vec::new(), Vec::new(), "Quote in euros.".into());
    bench.kernel.set_offers([("s".into(), Some(Arc::new(offer)))].into());
    let times_told = |bench: &Bench| {
        let notices = bench.heard(ROOT, Source::Notice);
        notices.iter().filter(|it| it.contains("`s` is available") && it.contains("euros")).count()
    };
    for _ in 0..2 {
        bench.call(ROOT, "list_subagents", json!({}));
        assert_eq!(times_told(&bench), 1);
    }
    bench.settle(ROOT, Outcome::Compacted(fixtures::compaction(bench.journal.len() as u64)));
    assert_eq!(times_told(&bench), 2);
    bench.call(ROOT, "todo", json!({"items": []}));
    assert_eq!(times_told(&bench), 2);
}
