//! From a program that has just started to a session that takes prompts.

use std::{path::PathBuf, time::Duration};

use agent_client_protocol::{
    JsonRpcRequest,
    schema::ProtocolVersion,
    v1::schema::{
        AgentCapabilities, Error, Implementation, InitializeRequest, LoadSessionRequest,
        NewSessionRequest, ResumeSessionRequest, SessionConfigKind, SessionConfigOption,
        SessionConfigOptionCategory, SessionConfigSelectOptions, SessionId, SessionModeState,
        SetSessionConfigOptionRequest, SetSessionModeRequest,
    },
};
use musher_protocol::Mode;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::wire::{Incoming, Wire, complaint};

/// Bytes in the id of a program's session.
const MAX_SESSION_ID_BYTES: usize = 1024;

/// How a program is to be run.
#[derive(Debug, Clone)]
pub struct Opening {
    /// Where it works.
    pub workspace: PathBuf,
    /// The widest mode that it should have.
    pub mode: Mode,
    /// The session that it had before, to go back to if it can.
    pub session: Option<String>,
    /// How long it may take to open a session.
    pub start_limit: Duration,
    /// How long it may say nothing while none of its calls is running.
    pub silence_limit: Duration,
    /// How long it has to heed a cancellation, and from TERM to KILL.
    pub grace: Duration,
}

/// Gives the session, and whether it is the earlier one.
pub(crate) async fn open(wire: &mut Wire, opening: &Opening) -> Result<(SessionId, bool), String> {
    let client = Implementation::new("musher", env!("CARGO_PKG_VERSION"));
    let hello = InitializeRequest::new(ProtocolVersion::V1).client_info(client);
    let agent = demand(wire, &hello).await?;
    if agent.protocol_version != ProtocolVersion::V1 {
        return Err(format!("speaks version {} of ACP, and Musher 1", agent.protocol_version));
    }
    let earlier = go_back(wire, &agent.agent_capabilities, opening).await?;
    let remembers = earlier.is_some();
    let (session, modes) = match earlier {
        Some(earlier) => earlier,
        None => {
            let new = demand(wire, &NewSessionRequest::new(&opening.workspace)).await?;
            (new.session_id, Modes(new.modes, new.config_options))
        }
    };
    if session.0.len() > MAX_SESSION_ID_BYTES {
        return Err(format!("gave its session an id of over {MAX_SESSION_ID_BYTES} bytes"));
    }
    narrow_mode(wire, &session, modes, opening.mode).await?;
    Ok((session, remembers))
}

/// Gives `None` if there is no earlier session, or the program cannot find it.
async fn go_back(
    wire: &mut Wire,
    can: &AgentCapabilities,
    Opening { session, workspace, .. }: &Opening,
) -> Result<Option<(SessionId, Modes)>, String> {
    let Some(id) = session.clone().map(SessionId::new) else { return Ok(None) };
    let modes = if can.session_capabilities.resume.is_some() {
        let found = ask(wire, &ResumeSessionRequest::new(id.clone(), workspace)).await?;
        found.map(|it| Modes(it.modes, it.config_options))
    } else if can.load_session {
        let found = ask(wire, &LoadSessionRequest::new(id.clone(), workspace)).await?;
        found.map(|it| Modes(it.modes, it.config_options))
    } else {
        return Ok(None);
    };
    Ok(modes.ok().map(|modes| (id, modes)))
}

/// Programs offer their modes in either of two ways.
struct Modes(Option<SessionModeState>, Option<Vec<SessionConfigOption>>);

async fn narrow_mode(
    wire: &mut Wire,
    session: &SessionId,
    Modes(modes, options): Modes,
    allowed: Mode,
) -> Result<(), String> {
    let is_mode = |it: &SessionConfigOption| it.category == Some(SessionConfigOptionCategory::Mode);
    if let Some(modes) = modes {
        let offered = Vec::from_iter(modes.available_modes.iter().map(|mode| &*mode.id.0));
        if let Some(mode) = narrower_mode(&modes.current_mode_id.0, &offered, allowed) {
            demand(wire, &SetSessionModeRequest::new(session.clone(), mode)).await?;
        }
    } else if let Some(option) = options.into_iter().flatten().find(is_mode)
        && let SessionConfigKind::Select(select) = option.kind
        && let SessionConfigSelectOptions::Ungrouped(choices) = &select.options
    {
        let offered = Vec::from_iter(choices.iter().map(|choice| &*choice.value.0));
        if let Some(mode) = narrower_mode(&select.current_value.0, &offered, allowed) {
            let request = SetSessionConfigOptionRequest::new(session.clone(), option.id, mode);
            demand(wire, &request).await?;
        }
    }
    Ok(())
}

/// Programs mean different things by a mode's name, so one is chosen only if it is surely narrower
/// than the present one.
fn narrower_mode(present: &str, offered: &[&str], allowed: Mode) -> Option<&'static str> {
    let names = match present.parse::<Mode>() {
        Ok(present) if present <= allowed => return None,
        _ if allowed == Mode::ReadOnly => vec![allowed.name(), "plan"],
        Ok(_) => vec![allowed.name()],
        Err(_) => return None,
    };
    names.into_iter().find(|name| offered.contains(name))
}

async fn demand<R>(wire: &mut Wire, request: &R) -> Result<R::Response, String>
where
    R: JsonRpcRequest<Response: DeserializeOwned> + Serialize + Sync,
{
    ask(wire, request).await?.map_err(|error| complaint(request.method(), &error))
}

/// What comes before the response, such as the replay of a loaded session, is passed over.
async fn ask<R>(wire: &mut Wire, request: &R) -> Result<Result<R::Response, Error>, String>
where
    R: JsonRpcRequest<Response: DeserializeOwned> + Serialize + Sync,
{
    let asked = wire.request(request);
    let result = loop {
        match wire.receive().await? {
            Incoming::Response { id, result: Ok(result) } if id == asked => break result,
            Incoming::Response { id, result: Err(error) } if id == asked => return Ok(Err(error)),
            Incoming::Request { id, .. } => wire.refuse(&id, &Error::method_not_found()),
            Incoming::Response { .. } | Incoming::Notification { .. } => {}
        }
    };
    let response = serde_json::from_value(if result.is_null() { json!({}) } else { result });
    let method = request.method();
    response.map(Ok).map_err(|error| format!("answered {method} with what is not ACP: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_mode_is_only_ever_narrowed() {
        let chosen = |offered: &[&str], allowed| narrower_mode(offered[0], offered, allowed);
        assert_eq!(chosen(&["yolo", "ask"], Mode::Ask), Some("ask"));
        assert_eq!(chosen(&["default", "plan"], Mode::ReadOnly), Some("plan"));
        assert_eq!(chosen(&["ask", "auto"], Mode::Auto), None);
        assert_eq!(chosen(&["default", "auto", "yolo"], Mode::Auto), None);
    }
}
