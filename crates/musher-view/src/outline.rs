//! Puts agents in the order of their tree, with the lines that join them.

use std::collections::HashMap;

use musher_protocol::AgentId;

/// The root's descendants, each after its parent and with guides such as `│  └─ `. `link` gives an
/// item's id and its parent's.
pub fn outline<T: Copy>(
    subagents: impl IntoIterator<Item = T>,
    link: impl Fn(T) -> (AgentId, AgentId),
) -> Vec<(String, T)> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for item in subagents {
        children.entry(link(item).1).or_default().push(item);
    }
    let mut take_children = |parent, indent: &str| {
        let youngest_first = children.remove(&parent).unwrap_or_default().into_iter().rev();
        let place = |(index, item)| (indent.to_owned(), index == 0, item);
        youngest_first.enumerate().map(place).collect::<Vec<_>>()
    };
    let (mut rows, mut pending) = (Vec::new(), take_children(AgentId::ROOT, ""));
    while let Some((indent, is_last, item)) = pending.pop() {
        let (branch, trunk) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        rows.push((format!("{indent}{branch}"), item));
        pending.extend(take_children(link(item).0, &format!("{indent}{trunk}")));
    }
    rows
}
