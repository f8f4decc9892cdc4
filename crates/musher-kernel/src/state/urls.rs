//! The URLs that the person has written or a search has found, which agents may fetch unasked.

use std::sync::Arc;

/// URLs that are kept. The oldest goes first.
const MAX_URLS: usize = 128;
/// Bytes in one of them.
const MAX_URL_BYTES: usize = 2048;
/// Found URLs that are kept: those of a hundred searches.
const MAX_FOUND_URLS: usize = 1024;

pub(super) fn note_found(urls: &mut Arc<Vec<String>>, found: &[String]) {
    if !found.is_empty() {
        let urls = Arc::make_mut(urls);
        urls.extend_from_slice(found);
        urls.drain(..urls.len().saturating_sub(MAX_FOUND_URLS));
    }
}

/// Adds the URLs in `text` to `urls`. A fenced block, such as an attachment, holds others' words.
pub(super) fn note_urls(urls: &mut Vec<String>, text: &str) {
    let mut fence = None;
    for line in text.lines() {
        let ticks = line.len() - line.trim_start_matches('`').len();
        match fence {
            Some(opening) => fence = fence.filter(|_| ticks < opening),
            None if ticks >= 3 => fence = Some(ticks),
            None => {
                for url in urls_in(line) {
                    urls.retain(|known| known != url);
                    urls.drain(..(urls.len() + 1).saturating_sub(MAX_URLS));
                    urls.push(url.into());
                }
            }
        }
    }
}

fn urls_in(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "\"<>`".contains(c));
    words.flat_map(|word| word.split("](")).filter_map(|word| {
        let start = ["http://", "https://"].iter().filter_map(|it| word.find(it)).min()?;
        let mut url = Some(&word[start..]).filter(|url| url.len() <= MAX_URL_BYTES)?;
        // What ends the sentence or a bracket around the URL is no part of it.
        loop {
            url = url.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*', ']']);
            match url.strip_suffix(')') {
                Some(rest) if url.matches(')').count() > url.matches('(').count() => url = rest,
                _ => return Some(url),
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_found_without_the_prose_around_it_and_not_in_a_fence() {
        let text = "See https://a.test/x?y=1, [this](https://b.test/A_(b)) (or `http://c.test`).\n\
                    ````\n```\nhttp://no.test\n````\nand <http://d.test/>, https://a.test/x?y=1.";
        let mut urls = Vec::new();
        note_urls(&mut urls, text);
        let expected = "https://b.test/A_(b) http://c.test http://d.test/ https://a.test/x?y=1";
        assert_eq!(urls.join(" "), expected);

        note_urls(&mut urls, &String::from_iter((0..999).map(|n| format!("http://{n}.test "))));
        assert_eq!((urls.len(), &urls[MAX_URLS - 1][..]), (MAX_URLS, "http://998.test"));
    }
}
