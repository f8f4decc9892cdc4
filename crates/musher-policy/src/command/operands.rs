//! Finding where a command line names a file by its absolute path.

use std::ops::Range;

use tree_sitter::Node;

use super::files::PRINTERS;
use crate::bash::script::{masked, syntax_tree};

/// Programs whose first operand is a pattern or a script.
const MATCHERS: [&str; 6] = ["awk", "egrep", "grep", "perl", "rg", "sed"];

/// Where `command` has an absolute path as a program, an argument, a variable's value or the target
/// of a redirection, in order. Each range is the plain text that the path starts with. Paths inside
/// longer text, such as a message, a pattern or a here-document, are left out.
pub fn absolute_operands(command: &str) -> Vec<Range<usize>> {
    let tree = syntax_tree(&masked(command));
    let mut pending = Vec::from_iter(tree.iter().map(|tree| tree.root_node()));
    let mut found = Vec::new();
    while let Some(node) = pending.pop() {
        found.extend(operands(node, command).into_iter().filter_map(|it| path_in(it, command)));
        pending.extend(node.children(&mut node.walk()));
    }
    found.sort_unstable_by_key(|range| range.start);
    found
}

fn operands<'a>(node: Node<'a>, command: &str) -> Vec<Node<'a>> {
    let field = |name| Vec::from_iter(node.children_by_field_name(name, &mut node.walk()));
    let text = |node: &Node<'_>| command.get(node.byte_range()).unwrap_or_default();
    match node.kind() {
        "command" => {
            let (name, mut arguments) = (field("name"), field("argument"));
            let program = name.first().map(text).unwrap_or_default();
            let first_operand = arguments.iter().position(|it| !text(it).starts_with('-'));
            match first_operand {
                _ if PRINTERS.contains(&program) => arguments.clear(),
                Some(pattern) if MATCHERS.contains(&program) => _ = arguments.remove(pattern),
                _ => {}
            }
            [name, arguments].concat()
        }
        "file_redirect" => field("destination"),
        "variable_assignment" | "for_statement" => field("value"),
        "unary_expression" => Vec::from_iter(node.named_children(&mut node.walk())),
        _ => Vec::new(),
    }
}

/// As in `/a`, `"/a/$name"`, `--out=/a` and `@/a`.
fn path_in(operand: Node<'_>, command: &str) -> Option<Range<usize>> {
    let word = command.get(operand.byte_range())?;
    let lead = word.find('/')?;
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+".contains(c);
    let before = word[..lead].trim_end_matches(['"', '\'']);
    let is_path = before.is_empty()
        || before == "@"
        || before.strip_suffix('=').is_some_and(|name| name.chars().all(is_plain));
    let length = word[lead..].find(|c| !is_plain(c)).unwrap_or(word.len() - lead);
    let start = operand.start_byte() + lead;
    (is_path && !word.contains(char::is_whitespace)).then_some(start..start + length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_and_text_is_left() {
        for (command, expected) in [
            ("/a/run --out=/b \"/c/$name.txt\" 2>/d", &["/a/run", "/b", "/c/", "/d"][..]),
            ("f=/a; [ -f /b ] && for it in /c/*; do cd '/d'; done", &["/a", "/b", "/c/", "/d"]),
            ("echo /a >/b; grep -n /c /d; sed -i s/a/b/ e", &["/b", "/d"]),
            ("git commit -m '/a is gone'; cat >/b <<END\n/c\nEND", &["/b"]),
        ] {
            let found = absolute_operands(command).into_iter().map(|range| &command[range]);
            assert_eq!(Vec::from_iter(found), expected, "{command}");
        }
    }
}
