//! What a pager shows, and the first screen.

use musher_protocol::{
    AgentId, FileDiff, McpServerView, Spend, Undo, UndoAction, api::ContextUse, mcp_tool_name,
    text::headline,
};
use musher_view::{
    View, parse_diff,
    units::{self, counted},
};

use super::{Entry, panels};
use crate::{
    text::{Row, Spans, blank, block, clip, diff, fit, span, spread, wrap},
    theme::{ACCENT, BOLD, DIM, PLAIN, TITLE, WARNING},
};

/// Rows of a diff that a page shows.
const MAX_DIFF_ROWS: usize = 100_000;
const KEY_COLUMNS: usize = 20;
const BAR_COLUMNS: f64 = 30.0;

const KEYS: [(&str, &[(&str, &str)]); 3] = [
    (
        "Writing",
        &[
            ("enter", "Send a prompt, steer a working agent, or continue an ended one"),
            ("ctrl+s", "Steer now: drop the request in flight"),
            ("ctrl+q", "Queue a prompt for after the root's answer"),
            ("ctrl+r", "Search earlier prompts"),
            ("alt+enter, ctrl+j", "New line; also shift+enter, or \\ before enter"),
            ("↑ ↓", "Take back a queued or missed message; else earlier prompts"),
            ("@", "Attach a file, a folder's listing, or lines: @a.py#L1-9"),
            ("!", "At the start: run your own command; the root sees its output"),
            ("ctrl+g", "Write in $EDITOR"),
            ("ctrl+c", "Clear the editor and its attachments; twice, leave"),
            ("backspace", "In an empty editor, remove the last attachment"),
        ],
    ),
    (
        "Agents",
        &[
            ("ctrl+t, ←", "The tree and the timeline"),
            ("ctrl+a", "In an empty editor: all your sessions"),
            ("ctrl+b", "Go to the parent"),
            ("ctrl+y, ctrl+n", "Allow once; deny, with what you have just typed as the reason"),
            ("tab", "Turn to a request: answer a question, or allow for longer"),
            ("esc", "Interrupt this agent's turn; its children run on"),
            ("ctrl+x", "Twice: stop this agent and all under it"),
            ("shift+tab", "Next mode: read-only, ask, auto"),
            ("ctrl+p", "Open the plan, to edit and approve it"),
        ],
    ),
    (
        "Reading",
        &[
            ("pgup, pgdn, wheel", "Scroll; ctrl+home and ctrl+end go to the ends"),
            ("ctrl+f", "Search"),
            ("ctrl+o, click", "Unfold or fold output and reasoning"),
            ("drag", "Copy"),
        ],
    ),
];

pub(crate) enum Page {
    Loading,
    /// With the commands.
    Help(Vec<Entry>),
    Cost,
    Context(ContextUse),
    Servers(Vec<McpServerView>),
    Diff {
        diff: String,
        warnings: Vec<String>,
        mergeable: Option<AgentId>,
    },
    /// Asks whether to drop this agent's work.
    Discard(AgentId),
    Undo(Undo),
}

impl Page {
    pub(super) fn rows(&self, model: &View, columns: usize) -> Vec<Row> {
        match self {
            Self::Loading => block("Loading…", DIM, &[blank(1)], columns),
            Self::Help(commands) => help(commands, columns),
            Self::Cost => cost(model, columns),
            Self::Context(used) => context(used, columns),
            Self::Servers(all) if all.is_empty() => {
                block("There is none. `musher mcp add` adds one.", DIM, &[blank(1)], columns)
            }
            Self::Servers(all) => all.iter().flat_map(|it| server(it, columns)).collect(),
            Self::Diff { diff, warnings, .. } => {
                let mut rows = block(&warnings.join("\n"), WARNING, &[blank(1)], columns);
                let files = parse_diff(diff);
                let [added, removed] = diff::tally(&files);
                let summary = match diff.is_empty() {
                    true => "Nothing has changed.".into(),
                    false => format!("{} added, {removed} removed", counted(added as u64, "line")),
                };
                rows.extend(block(&summary, DIM, &[blank(1)], columns));
                [rows, diffs(&files, columns)].concat()
            }
            Self::Discard(id) => {
                let agent = model.agent(*id);
                let question =
                    format!("Discard the work of {}? None of it is merged.", agent.label());
                let diffstat = agent.worktree.as_ref().map_or("", |worktree| &worktree.diffstat);
                let mut rows = block(&question, WARNING, &[blank(1)], columns);
                rows.extend(block(diffstat, DIM, &[blank(1)], columns));
                rows
            }
            Self::Undo(preview) => undo(preview, columns),
        }
    }

    pub(super) fn keys(&self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Diff { mergeable: Some(_), .. } => {
                &[("m", "merge"), ("x", "discard"), ("c", "copy")]
            }
            Self::Diff { .. } => &[("c", "copy")],
            Self::Undo(undo) if undo.files.iter().any(|file| file.changed_since) => {
                &[("k", "undo, keeping changed files"), ("o", "overwrite them too")]
            }
            Self::Discard(_) => &[("y", "discard")],
            Self::Undo(_) => &[("enter", "undo")],
            Self::Loading | Self::Help(_) | Self::Cost | Self::Context(_) | Self::Servers(_) => &[],
        }
    }
}

pub(crate) fn welcome(folder: &str, columns: usize) -> Vec<Row> {
    let version = span(concat!(" ", env!("CARGO_PKG_VERSION")), DIM);
    let mut rows = vec![
        Row::default(),
        vec![blank(3), span("Musher", TITLE), version].into(),
        clip(vec![blank(3), span(folder, DIM)], columns).into(),
        Row::default(),
    ];
    let tips = [
        ("/plan", "Have a plan proposed before anything changes"),
        ("/sessions", "Go on with earlier work"),
        ("ctrl+t", "See every agent, step into one and steer it"),
        ("/help", "All keys and commands"),
    ];
    rows.extend(tips.into_iter().flat_map(|(key, text)| explained(key, text, 12, columns)));
    rows
}

fn explained(key: &str, text: &str, key_columns: usize, columns: usize) -> Vec<Row> {
    let key = [vec![blank(3)], fit(vec![span(key, ACCENT)], key_columns - 1), vec![blank(1)]];
    wrap(vec![span(text, PLAIN)], &key.concat(), &[blank(3 + key_columns)], columns)
}

fn heading(text: &str) -> Row {
    vec![blank(1), span(text, BOLD)].into()
}

fn help(commands: &[Entry], columns: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (title, keys) in KEYS {
        rows.push(heading(title));
        rows.extend(keys.iter().flat_map(|(key, text)| explained(key, text, KEY_COLUMNS, columns)));
        rows.push(Row::default());
    }
    rows.push(heading("Commands"));
    rows.extend(
        commands.iter().flat_map(|it| explained(&it.label, &it.detail, KEY_COLUMNS, columns)),
    );
    rows
}

fn server(server: &McpServerView, columns: usize) -> Vec<Row> {
    let McpServerView { name, status, problem, tools, prompts } = server;
    let (state, style) = match problem {
        Some(problem) => (format!("{status}: {problem}"), WARNING),
        None => (server.summary(), PLAIN),
    };
    let prefix = mcp_tool_name(name, "");
    let tools = tools.iter().map(|tool| tool.trim_start_matches(&prefix).to_owned());
    let names = Vec::from_iter(prompts.iter().map(|prompt| format!("/{prompt}")).chain(tools));
    let mut rows = vec![heading(name)];
    rows.extend(block(&state, style, &[blank(3)], columns));
    rows.extend(block(&names.join(", "), DIM, &[blank(3)], columns));
    rows.push(Row::default());
    rows
}

fn cost(model: &View, columns: usize) -> Vec<Row> {
    let line = |name: Spans, figures: [String; 4], style| -> Row {
        let figures = figures.map(|figure| span(format!("{figure:>10}"), style));
        spread(name, figures.into(), columns.min(120)).into()
    };
    let row = |name: Spans, spend: &Spend| {
        let [input, output] = [spend.tokens.input, spend.tokens.output].map(units::tokens);
        let cost = match units::known_cost(spend) {
            None if spend.tokens.total() > 0 => "unknown".into(),
            cost => cost.unwrap_or_default(),
        };
        line(name, [spend.requests.to_string(), input, output, cost], PLAIN)
    };
    let mut rows = vec![
        line(Vec::new(), ["requests", "input", "output", "cost"].map(String::from), DIM),
        row(heading("This session").line.spans, &model.spend),
        Row::default(),
        heading("By model"),
    ];
    rows.extend(
        model
            .spend_by_model
            .iter()
            .map(|(name, spend)| row(vec![blank(1), span(name, PLAIN)], spend)),
    );
    rows.extend([Row::default(), heading("By agent")]);
    rows.extend(model.tree().map(|(guides, it)| row(panels::name(guides, it, 0.0), &it.spend)));
    rows
}

fn context(used: &ContextUse, columns: usize) -> Vec<Row> {
    let parts = [
        ("System prompt and instructions", used.system),
        ("Tool descriptions", used.tools),
        ("Prompts and attachments", used.prompts),
        ("Replies", used.replies),
        ("Tool results", used.tool_results),
    ];
    let estimate = parts.iter().map(|(_, tokens)| tokens).sum::<u64>().max(1);
    let (total, window) = (used.counted.unwrap_or(estimate), used.context_window);
    let (about, size) = (if used.counted.is_some() { "" } else { "About " }, units::tokens(total));
    let summary = match window.filter(|&window| window > 0) {
        Some(window) => {
            let percent = total.saturating_mul(100) / window;
            format!("{about}{size} of {} tokens ({percent}%)", units::tokens(window))
        }
        None => format!("{about}{size} tokens. The size of the model's window is not known."),
    };
    let mut rows = block(&summary, BOLD, &[blank(1)], columns);
    rows.push(Row::default());
    rows.extend(parts.map(|(name, tokens)| {
        let share = tokens as f64 / estimate as f64;
        let tokens = units::tokens((share * total as f64).round() as u64);
        let bar = span("█".repeat((share * BAR_COLUMNS).ceil() as usize), ACCENT);
        clip(vec![span(format!(" {name:<31}{tokens:>7}  "), PLAIN), bar], columns).into()
    }));
    let advice = "The parts are estimates. /compact summarises the history; /clear starts afresh.";
    [rows, vec![Row::default()], block(advice, DIM, &[blank(1)], columns)].concat()
}

fn undo(undo: &Undo, columns: usize) -> Vec<Row> {
    let text = |text: &str, style| block(text, style, &[blank(1)], columns);
    let prompts = counted(undo.prompts as u64, "prompt");
    let mut rows = text(&format!("This takes back {prompts}, to before:"), PLAIN);
    rows.extend(block(&headline(&undo.prompt, 300), BOLD, &[span(" ▌ ", ACCENT)], columns));
    rows.push(Row::default());
    rows.extend(text(&undo.warnings.join("\n"), WARNING));
    rows.extend(text(if undo.files.is_empty() { "No file changes." } else { "" }, DIM));
    for file in &undo.files {
        let action = match file.action {
            _ if file.changed_since => span(" refused   ", WARNING),
            UndoAction::Restore => span(" restore   ", ACCENT),
            UndoAction::Recreate => span(" recreate  ", ACCENT),
            UndoAction::Delete => span(" delete    ", ACCENT),
        };
        let why = span(if file.changed_since { "  has changed since" } else { "" }, WARNING);
        rows.extend(wrap(vec![span(&file.path, PLAIN), why], &[action], &[blank(11)], columns));
    }
    let files = undo.files.iter().flat_map(|file| {
        let changes = parse_diff(file.diff.as_deref().unwrap_or_default());
        changes.into_iter().map(|it| FileDiff { path: file.path.clone(), ..it })
    });
    [rows, diffs(&Vec::from_iter(files), columns)].concat()
}

fn diffs(files: &[FileDiff], columns: usize) -> Vec<Row> {
    let rows = files.iter().flat_map(|file| {
        let name = wrap(vec![span(&file.path, TITLE)], &[blank(1)], &[blank(1)], columns);
        [Row::default()].into_iter().chain(name).chain(diff::rows(file, 1, columns))
    });
    let mut rows = Vec::from_iter(rows.take(MAX_DIFF_ROWS));
    if rows.len() == MAX_DIFF_ROWS {
        rows.extend(block("The rest is left out.", WARNING, &[blank(1)], columns));
    }
    rows
}
