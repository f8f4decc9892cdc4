//! The known values, and the placeholders that stand for them.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    path::{Path, PathBuf},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind::NoncontiguousNFA, MatchKind};
use musher_policy::secret::{is_key, is_secret_name, is_stand_in, password_in, url_passwords};
use percent_encoding::percent_decode_str;

/// Shorter values turn up in ordinary text.
const MIN_VALUE_BYTES: usize = 8;
/// The shortest part of a value that is masked beside a cut.
const MIN_PART_BYTES: usize = 4;
/// The shortest part that is masked anywhere, if it is two thirds of its value. A smaller share may be
/// what all keys of a kind start with.
const MIN_FRAGMENT_BYTES: usize = 16;
/// Values that are compared with a text at one place.
const MAX_CANDIDATES: usize = 64;
/// Bytes in all the values that are searched for.
const MAX_TOTAL_BYTES: usize = 1 << 20;
/// Placeholders given out, and pairs of a placeholder and a file that held its value.
const MAX_PLACEHOLDERS: usize = 20_000;
/// Characters of a name in a placeholder.
const MAX_NAME_CHARS: usize = 64;

const OPENING: &str = "[secret:";
/// For a part of a value, and for any value past the limit. It never turns back.
const PART: &str = "[secret:part]";

/// How the tools' notes start, after text that they may have cut. So does any with a count.
const NOTES_AFTER_A_CUT: [&str; 5] = ["For more", "It exited", "Only the first", "Still", "Timed"];

#[derive(Default)]
pub(super) struct Table {
    placeholders: HashMap<String, String>,
    values: HashMap<String, String>,
    /// How many values have had each name.
    namesakes: HashMap<String, usize>,
    /// The values that are masked wherever they stand. A password met in a URL is masked only
    /// there, or any page could make a common word vanish.
    searched: HashSet<String>,
    searched_bytes: usize,
    /// Built when first needed after a change.
    index: Option<Index>,
    /// Each file with the values that it has held.
    origins: HashSet<(PathBuf, String)>,
}

struct Index {
    values: Vec<String>,
    whole: Option<AhoCorasick>,
    /// Every run of bytes in a value, with that value's number and the run's offset.
    runs: HashMap<[u8; MIN_PART_BYTES], Vec<(usize, usize)>>,
}

impl Table {
    /// Learns what is secret about a variable or setting.
    pub(super) fn learn_setting(&mut self, name: &str, value: &str, origin: Option<&Path>) {
        if let Some(password) = password_in(value) {
            self.learn(name, password, origin);
            self.learn(name, &percent_decode_str(password).decode_utf8_lossy(), origin);
        } else if is_key(value) || (is_secret_name(name) && !names_a_file(value, origin)) {
            let token =
                ["Bearer ", "Basic ", "token "].iter().find_map(|it| value.strip_prefix(it));
            self.learn(name, token.unwrap_or(value), origin);
        }
    }

    /// Learns `value` as tools show it: a line at a time, without stray bytes, and in JSON.
    pub(super) fn learn(&mut self, name: &str, value: &str, origin: Option<&Path>) {
        let is_frame = |line: &str| line.starts_with("-----") && line.trim_matches('-').len() < 40;
        let lines = value.lines().chain(value.split(['\n', char::REPLACEMENT_CHARACTER]));
        for line in lines.map(str::trim).filter(|line| !is_frame(line) && !is_stand_in(line)) {
            if line.len() < MIN_VALUE_BYTES {
                continue;
            }
            let quoted = serde_json::Value::from(line).to_string();
            for form in [line, &quoted[1..quoted.len() - 1]] {
                if self.searched_bytes < MAX_TOTAL_BYTES && self.searched.insert(form.into()) {
                    self.searched_bytes += form.len();
                    self.index = None;
                    self.placeholder(name, form);
                }
            }
            origin.inspect(|path| self.add_origin(path, line));
        }
    }

    pub(super) fn note_origin(&mut self, path: &Path, text: &str) {
        for (place, _) in self.places(text) {
            self.add_origin(path, &text[place]);
        }
    }

    fn add_origin(&mut self, path: &Path, value: &str) {
        // A file that still holds a value is noted again before each change.
        if self.origins.len() >= MAX_PLACEHOLDERS {
            self.origins.retain(|(known, _)| known == path);
        }
        self.origins.insert((path.into(), value.into()));
    }

    /// The value behind `placeholder`, if the file at `path` has held it.
    pub(super) fn value_in(&self, path: &Path, placeholder: &str) -> Option<&str> {
        let value = self.values.get(placeholder)?;
        self.origins.contains(&(path.into(), value.clone())).then_some(value)
    }

    /// The first placeholder in `text` that was given out.
    pub(super) fn placeholder_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let is_given = |it: &&str| self.values.contains_key(*it) || *it == PART;
        placeholders(text).map(|place| &text[place]).find(is_given)
    }

    fn placeholder(&mut self, name: &str, value: &str) -> String {
        if let Some(known) = self.placeholders.get(value) {
            return known.clone();
        }
        if self.values.len() >= MAX_PLACEHOLDERS {
            return PART.into();
        }
        let name = name.rsplit(|c| !is_name_char(c)).next().unwrap_or_default();
        let name: String = name.chars().take(MAX_NAME_CHARS).collect();
        let count = self.namesakes.entry(name.clone()).or_default();
        *count += 1;
        let placeholder = match *count {
            1 => format!("{OPENING}{name}]"),
            count => format!("{OPENING}{name}#{count}]"),
        };
        self.values.insert(placeholder.clone(), value.into());
        self.placeholders.insert(value.into(), placeholder.clone());
        placeholder
    }

    /// Where `text` has secrets, in order, each with its placeholder.
    pub(super) fn places(&mut self, text: &str) -> Vec<(Range<usize>, String)> {
        let known = self.index().whole.iter().flat_map(|it| it.find_iter(text));
        let found = known.map(|it| it.range()).chain(url_passwords(text));
        // Text may be masked twice, and a value may be a part of a name.
        let mut found: Vec<_> = found.map(|place| (place, true)).collect();
        found.extend(placeholders(text).map(|place| (place, false)));
        found.sort_unstable_by_key(|(place, _)| (place.start, usize::MAX - place.end));
        let mut end = 0;
        found.retain(|(place, _)| {
            let is_apart = place.start >= end;
            end = if is_apart { place.end } else { end };
            is_apart
        });
        let secrets = found.into_iter().filter(|(_, is_secret)| *is_secret);
        secrets.map(|(it, _)| (it.clone(), self.placeholder("password", &text[it]))).collect()
    }

    pub(super) fn mask(&mut self, text: &mut String) {
        let places = self.places(text);
        replace(text, places);
    }

    /// Masks the start of a value before a cut, and the rest of one after a cut. Tools mark a cut
    /// with `…` or with a note in brackets on a line of its own, and a page starts with one.
    pub(super) fn mask_parts(&mut self, text: &mut String) {
        let is_cut = |note: &str| {
            note.starts_with(|c: char| c.is_ascii_digit())
                || NOTES_AFTER_A_CUT.iter().any(|start| note.starts_with(start))
        };
        let notes = text.match_indices("\n[").filter_map(|(at, _)| {
            let note = text[at + 2..].split_inclusive('\n').next()?;
            (is_cut(note) && note.trim_end().ends_with(']')).then(|| at..at + 2 + note.len())
        });
        let mut cuts: Vec<_> = text.match_indices('…').map(|(at, it)| at..at + it.len()).collect();
        cuts.extend(notes);
        cuts.sort_unstable_by_key(|cut| cut.start);

        let (index, mut parts, mut start) = (self.index(), Vec::new(), 0);
        for cut in cuts.into_iter().map(Some).chain([None]) {
            let end = cut.as_ref().map_or(text.len(), |cut| cut.start).max(start);
            let piece = &text.as_bytes()[start..end];
            let head = index.rest_of_value(piece, cut.is_some());
            let tail = if cut.is_some() { index.start_of_value(&piece[head..]) } else { 0 };
            parts.extend([start..start + head, end - tail..end]);
            start = cut.map_or(end, |cut| cut.end).max(end);
        }
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        replace(text, parts.map(|part| (part, PART.into())).collect());
        let fragments = index.fragments(text).into_iter();
        replace(text, fragments.map(|part| (part, PART.into())).collect());
    }

    fn index(&mut self) -> &Index {
        self.index.get_or_insert_with(|| {
            let values = Vec::from_iter(self.searched.iter().cloned());
            let mut runs = HashMap::<_, Vec<_>>::new();
            for (number, value) in values.iter().enumerate() {
                for (offset, run) in value.as_bytes().array_windows().enumerate() {
                    runs.entry(*run).or_default().push((number, offset));
                }
            }
            let mut builder = AhoCorasick::builder();
            let builder =
                builder.match_kind(MatchKind::LeftmostLongest).kind(Some(NoncontiguousNFA));
            // It fails only on far more than `MAX_TOTAL_BYTES`.
            let whole = builder.build(&values).ok().filter(|_| !values.is_empty());
            Index { values, whole, runs }
        })
    }
}

impl Index {
    /// Where `text` has most of a value, or an end of one beside `...`, as test runners print it.
    fn fragments(&self, text: &str) -> Vec<Range<usize>> {
        let (bytes, mut found, mut start) = (text.as_bytes(), Vec::new(), 0);
        while start < bytes.len() && !self.runs.is_empty() {
            let (before, rest) = bytes.split_at(start);
            let shared =
                self.with_run(rest.first_chunk()).take(MAX_CANDIDATES).map(|(value, at)| {
                    let length = rest.iter().zip(&value[at..]).take_while(|(a, b)| a == b).count();
                    let is_cut = (at == 0 && rest[length..].starts_with(b"..."))
                        || (at + length == value.len() && before.ends_with(b"..."));
                    let is_most = length >= MIN_FRAGMENT_BYTES && 3 * length >= 2 * value.len();
                    (is_most || (is_cut && length >= MIN_VALUE_BYTES), length)
                });
            let (is_secret, length) = shared.max().unwrap_or_default();
            let part = text.ceil_char_boundary(start)..text.floor_char_boundary(start + length);
            found.extend(is_secret.then_some(part));
            start += if is_secret || length >= MIN_FRAGMENT_BYTES { length } else { 1 };
        }
        found
    }

    /// The length of the longest start of `piece` that ends a value, or lies in one if `is_cut` too.
    fn rest_of_value(&self, piece: &[u8], is_cut: bool) -> usize {
        let lengths = self.with_run(piece.first_chunk()).filter_map(|(value, offset)| {
            let rest = &value[offset..];
            let is_middle = is_cut && piece.len() >= MIN_VALUE_BYTES && rest.starts_with(piece);
            (is_middle || piece.starts_with(rest)).then(|| rest.len().min(piece.len()))
        });
        lengths.max().unwrap_or(0)
    }

    /// The length of the longest end of `piece` that starts a value.
    fn start_of_value(&self, piece: &[u8]) -> usize {
        let starts = self.with_run(piece.last_chunk()).map(|(it, at)| &it[..at + MIN_PART_BYTES]);
        starts.filter(|start| piece.ends_with(start)).map(<[u8]>::len).max().unwrap_or(0)
    }

    fn with_run(&self, run: Option<&[u8; MIN_PART_BYTES]>) -> impl Iterator<Item = (&[u8], usize)> {
        let places = run.and_then(|run| self.runs.get(run)).into_iter().flatten();
        places.map(|&(number, offset)| (self.values[number].as_bytes(), offset))
    }
}

/// Where `text` has something of a placeholder's form.
pub(super) fn placeholders(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let rest =
            text[start + OPENING.len()..].trim_start_matches(|c| is_name_char(c) || c == '#');
        Some(start..text.len() - rest.strip_prefix(']')?.len())
    })
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

/// As `GOOGLE_APPLICATION_CREDENTIALS` does. A relative path starts beside the `origin`.
pub(super) fn names_a_file(value: &str, origin: Option<&Path>) -> bool {
    let path = origin.and_then(Path::parent).unwrap_or(Path::new("")).join(value);
    !value.is_empty() && path.is_absolute() && path.exists()
}

pub(super) fn replace(text: &mut String, places: Vec<(Range<usize>, String)>) {
    if places.is_empty() {
        return;
    }
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (place, placeholder) in places {
        masked.extend([&text[done..place.start], &placeholder]);
        done = place.end;
    }
    *text = masked + &text[done..];
}
