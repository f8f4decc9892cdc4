//! What operations use beyond what their outcomes tell. It is noted at once, so a cancel loses none.

use std::{collections::HashMap, sync::Mutex};

use musher_kernel::Kernel;
use musher_protocol::{AgentId, Extra};

use crate::lock;

#[derive(Default)]
pub(crate) struct Extras(Mutex<HashMap<AgentId, Vec<Extra>>>);

impl Extras {
    pub(crate) fn note(&self, agent: AgentId, extra: Extra) {
        lock(&self.0).entry(agent).or_default().push(extra);
    }

    /// Hands over what has been noted for the agent.
    pub(crate) fn charge(&self, agent: AgentId, kernel: &mut Kernel) {
        let noted = lock(&self.0).remove(&agent);
        noted.into_iter().flatten().for_each(|extra| kernel.charge(agent, extra));
    }
}
