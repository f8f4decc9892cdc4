//! One session's view of the files, kept up to date.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use musher_protocol::{BuiltinTool, lock};

use crate::{
    Agents, Places,
    loading::{Loaded, load},
    walk,
    walk::{Found, Scan},
};

/// The definitions and skills in a session's [`Places`].
#[derive(Debug)]
pub struct Library {
    places: Places,
    tools: &'static [BuiltinTool],
    last: Mutex<Option<Reading>>,
}

#[derive(Debug)]
struct Reading {
    scan: Scan,
    /// One for each of the scan's files.
    loaded: Vec<Arc<Loaded>>,
    agents: Arc<Agents>,
}

impl Library {
    /// Reads nothing yet. Agent files may name the `tools`.
    pub fn new(places: Places, tools: &'static [BuiltinTool]) -> Self {
        Self { places, tools, last: Mutex::default() }
    }

    /// The agents as the files have them now. It blocks to list the folders, and reads only what
    /// has changed; if nothing has, the same `Arc` comes back. `trusts` judges a project's claims.
    pub fn current(&self, trusts: &dyn Fn(&str) -> bool) -> Arc<Agents> {
        let mut last = lock(&self.last);
        let scan = walk::scan(&self.places.sources());
        if let Some(last) = &*last
            && last.scan == scan
            && last.agents.has_trust_of(trusts)
        {
            return last.agents.clone();
        }
        let known: HashMap<_, _> = (last.iter())
            .flat_map(|last| last.scan.files.iter().zip(&last.loaded))
            .map(|(file, loaded)| (&file.path, (file, loaded)))
            .collect();
        let one = |file: &Found| match known.get(&file.path) {
            Some(&(before, loaded)) if before == file => loaded.clone(),
            _ => Arc::new(load(file, self.tools).unwrap_or_else(Loaded::Broken)),
        };
        let loaded: Vec<_> = scan.files.iter().map(one).collect();
        let agents = Arc::new(Agents::assemble(
            self.tools,
            &self.places.project_root,
            &scan,
            &loaded,
            trusts,
        ));
        *last = Some(Reading { scan, loaded, agents: agents.clone() });
        agents
    }
}
