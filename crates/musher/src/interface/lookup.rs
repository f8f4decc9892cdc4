//! What the interface offers to choose from: files, commands, providers and models. It all blocks.

use ignore::WalkBuilder;
use musher_agents::Commands;
use musher_config::{CatalogueEntry, ProviderEntry, Settings};
use musher_tui::{Notice, Offer, Provider, SignIn};
use musher_view::units;

use crate::context::Context;

/// Paths that `@` completes.
const MAX_FILES: usize = 100_000;

/// The paths under `folder` that git does not ignore, shallow ones first.
pub(super) fn files(Context { cwd: folder, .. }: &Context) -> Notice {
    let mut walk = WalkBuilder::new(folder);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let named = walk.build().flatten().skip(1).filter_map(|entry| {
        let path = entry.path().strip_prefix(folder).ok()?.to_str()?;
        let end = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some((entry.depth(), format!("{path}{end}")))
    });
    let mut paths: Vec<_> = named.take(MAX_FILES).collect();
    paths.sort_unstable();
    Notice::Files(paths.into_iter().map(|(_, path)| path).collect())
}

pub(super) fn commands(context: &Context) -> Notice {
    let settings = match context.settings() {
        Ok(settings) => settings,
        Err(failure) => return Notice::Warning(failure.message),
    };
    let places = musher_runtime::places(&context.home, &settings, &context.cwd);
    let commands = Commands::load(&places);
    let mut views = commands.views();
    let mut problems = commands.problems().iter().map(ToString::to_string).collect();
    musher_runtime::Workflows::load(&places).list_among(&mut views, &mut problems);
    Notice::Commands(views, problems)
}

pub(super) fn models(context: &Context) -> Notice {
    Notice::Offer(context.settings().map(|it| offer(&it)).map_err(|failure| failure.message))
}

fn offer(settings: &Settings) -> Offer {
    let mut providers = settings.providers();
    providers.retain(|provider| provider.base_url.is_some());
    providers.sort_by_key(|it| (it.key_source.is_none(), it.default_model.is_none()));
    let usual: Vec<_> = (providers.iter())
        .filter_map(|it| Some(format!("{}/{}", it.name, it.default_model.as_ref()?)))
        .collect();
    let mut listed = settings.catalogue_entries();
    listed.retain(|model| model.is_usable);
    listed.sort_by_key(|model| !usual.contains(&model.name));
    let aliases = settings.models().into_iter().filter_map(|name| {
        let target = settings.endpoint(&name).ok()?.name();
        (target != name).then_some((name, target))
    });
    Offer {
        providers: providers.into_iter().map(provider).collect(),
        models: aliases.chain(listed.into_iter().map(model)).collect(),
    }
}

fn provider(entry: ProviderEntry) -> Provider {
    let (sign_in, detail) = match (&entry.key_source, &entry.oauth, &entry.problem) {
        (_, Some(_), _) => (SignIn::OAuth, "sign in with a browser".into()),
        // A stored key can be replaced, but would not be used in place of any other.
        (Some(_), ..) if entry.has_login => (SignIn::Key, "replace the stored key".into()),
        (Some(source), ..) => (SignIn::None, format!("has its key from {source}")),
        (None, _, Some(_)) => (SignIn::Key, "API key".into()),
        (None, _, None) => (SignIn::OptionalKey, entry.base_url.unwrap_or_default()),
    };
    Provider { name: entry.name, detail, sign_in }
}

fn model(entry: CatalogueEntry) -> (String, String) {
    let window =
        entry.abilities.context_window.map(|tokens| format!("{} context", units::tokens(tokens)));
    let price = (entry.input_price.zip(entry.output_price))
        .map(|(input, output)| format!("${input}/M in, ${output}/M out"));
    (entry.name, Vec::from_iter(window.into_iter().chain(price)).join(" · "))
}
