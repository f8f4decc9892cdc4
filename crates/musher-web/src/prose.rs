//! A model's Markdown, made harmless: its HTML stays text, and nothing in it loads or runs.

use musher_protocol::text::{fenced, printable};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};

fn parse(text: &str) -> Parser<'_> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(text, options)
}

fn is_web(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// Images become links, and only links to the web stay links.
pub(crate) fn to_html(text: &str) -> String {
    let (text, mut are_links) = (printable(text), Vec::new());
    let events = parse(&text).filter_map(|event| {
        Some(match event {
            // `&#27;` is an escape too.
            Event::Html(text) | Event::InlineHtml(text) | Event::Text(text) => {
                Event::Text(printable(&text).into_owned().into())
            }
            // A fence's language would become a class, and an alignment a style.
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
            }
            Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Link { dest_url, id, .. } | Tag::Image { dest_url, id, .. }) => {
                are_links.push(is_web(&dest_url));
                let link =
                    Tag::Link { link_type: LinkType::Inline, dest_url, title: "".into(), id };
                are_links.last().is_some_and(|it| *it).then_some(Event::Start(link))?
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                are_links.pop()?.then_some(Event::End(TagEnd::Link))?
            }
            Event::SoftBreak => Event::HardBreak,
            event => event,
        })
    });
    let mut page = String::new();
    html::push_html(&mut page, events);
    page
}

/// As a block quote, so that nothing it leaves open reaches further.
pub fn quoted(text: &str) -> String {
    let quote = |text: &str| -> String {
        text.lines()
            .map(|line| format!(">{}{line}\n", if line.is_empty() { "" } else { " " }))
            .collect()
    };
    let text = printable(text.trim());
    let original = quote(&text);
    let mut marks = live_marks(&original);
    marks.sort_unstable();
    marks.dedup();
    let (mut escaped, mut done) = (String::new(), 0);
    for mark in marks {
        escaped.extend([&original[done..mark], "\\"]);
        done = mark;
    }
    escaped += &original[done..];
    // Escaped HTML can open or close a code fence, which exposes further markup.
    if live_marks(&escaped).is_empty() { escaped } else { quote(&fenced("", &text)) }
}

/// The offsets of the characters that begin HTML, an image, or a link with a scheme other than the web's.
fn live_marks(text: &str) -> Vec<usize> {
    let is_odd =
        |url: &str| !is_web(url) && url.split(['/', '.']).next().is_some_and(|it| it.contains(':'));
    let mut marks = Vec::new();
    for (event, range) in parse(text).into_offset_iter() {
        match event {
            Event::Html(_) | Event::InlineHtml(_) => {
                marks
                    .extend(text[range.clone()].match_indices('<').map(|(at, _)| range.start + at));
            }
            Event::Start(Tag::Image { .. }) => marks.push(range.start),
            Event::Start(Tag::Link { dest_url, .. }) if is_odd(&dest_url) => {
                marks.push(range.start)
            }
            _ => {}
        }
    }
    marks
}

/// As one line with no markup, fit for a heading or a table's cell.
pub fn inline(text: &str) -> String {
    let mut line = String::new();
    for c in printable(text).chars() {
        match c {
            '\n' | '\t' => line.push(' '),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '|' | '&' | '~' => line.extend(['\\', c]),
            _ => line.push(c),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: [&str; 9] = [
        "<script>alert(1)</script>",
        "Use <img src=x onerror=alert(1)> here",
        "![a](https://example.com/pixel)",
        "[a](javascript:alert(1)) <javascript:alert(1)>",
        "![a](javascript:alert(1))",
        "<div>\n```\n\n```\n<script>alert(1)</script>\n```",
        "\t<script>alert(1)</script>",
        "```\n````\n\x1b[2J<script>",
        "a\r<script>alert(1)</script> | `",
    ];

    fn assert_harmless(page: &str) {
        for live in ["<script", "<img", "<div", "href=\"java", "\x1b"] {
            assert!(!page.contains(live), "{live} in {page}");
        }
    }

    #[test]
    fn nothing_in_a_models_text_comes_to_life_in_a_page() {
        HOSTILE.iter().chain(&["&#27;[2J"]).for_each(|text| assert_harmless(&to_html(text)));
        let styled = to_html("```a\trequest\nx\n```\n\n| a |\n|--:|\n| b |");
        assert!(styled.contains("<td>b") && !styled.contains('='), "{styled}");
        assert_eq!(
            to_html("**A** `<b>` Vec<T> [doc](https://a.b) [file](src/a.rs)"),
            "<p><strong>A</strong> <code>&lt;b&gt;</code> Vec&lt;T&gt; <a href=\"https://a.b\">doc</a> file</p>\n"
        );
    }

    #[test]
    fn nor_in_markdown_that_another_program_renders_and_what_follows_is_untouched() {
        for text in HOSTILE {
            for markdown in [quoted(text), fenced("", text), format!("# {}\n", inline(text))] {
                let mut page = String::new();
                html::push_html(&mut page, parse(&(markdown + "\n# Next")));
                assert_harmless(&page);
                assert!(page.ends_with("<h1>Next</h1>\n"), "{page}");
            }
        }
        assert_eq!(quoted("A Vec<T>\n\n`Vec<T>`"), "> A Vec\\<T>\n>\n> `Vec<T>`\n");
    }
}
