//! The rights of the user's own agents, which bind a project's file that takes one of their names.

use std::{collections::HashMap, sync::Arc};

use musher_protocol::Mode;

use crate::{Definition, loading::Loaded, names, places::Content, tools::ToolSet, walk::Found};

/// The limits of the user's own agent, which a project's agent of that name may not exceed.
#[derive(Clone)]
pub(crate) struct Bound {
    pub(crate) ceiling: Mode,
    tools: Option<ToolSet>,
    is_isolated: bool,
}

impl Bound {
    pub(crate) const NONE: Self = Self { ceiling: Mode::Yolo, tools: None, is_isolated: false };

    /// Those of the user's files, by the key of each name that finds them.
    pub(crate) fn of_own(files: &[Found], loaded: &[Arc<Loaded>]) -> HashMap<String, Self> {
        let (mut by_name, mut by_file) = (Vec::new(), Vec::new());
        for (file, loaded) in files.iter().zip(loaded) {
            let (name, bound) = match &**loaded {
                _ if file.source.project.is_some() || file.source.plugin.is_some() => continue,
                _ if file.source.content == Content::Skills => continue,
                Loaded::Agent(parsed) => {
                    let Definition { name, ceiling, tool_set, isolated, .. } = &*parsed.definition;
                    let tools = Some(tool_set.clone());
                    (Some(name), Self { ceiling: *ceiling, tools, is_isolated: *isolated })
                }
                // It may have been meant to be read-only.
                Loaded::Broken(broken) => {
                    (broken.name.as_ref(), Self { ceiling: Mode::ReadOnly, ..Self::NONE })
                }
                Loaded::Skill(_) => continue,
            };
            by_name.extend(name.map(|name| (names::key(name), bound.clone())));
            by_file.push((names::key(&names::of_file(&file.path)), bound));
        }
        // Of two entries with one key, the later stays.
        by_name.into_iter().chain(by_file).rev().collect()
    }

    pub(crate) fn is_exceeded_by(&self, definition: &Definition) -> bool {
        self.ceiling < definition.ceiling
            || self.tools.as_ref().is_some_and(|tools| definition.tool_set.exceeds(tools))
            || (self.is_isolated && !definition.isolated)
    }

    pub(crate) fn narrow(self, definition: &mut Definition) {
        definition.ceiling = definition.ceiling.min(self.ceiling);
        definition.tool_set.bound = self.tools.map(Box::new);
        definition.isolated |= self.is_isolated;
    }
}
