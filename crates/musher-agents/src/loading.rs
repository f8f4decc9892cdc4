//! Reads one agent or skill file.

use musher_protocol::{BuiltinTool, Skill};

use crate::{
    files::{MAX_FILE_BYTES, read_regular},
    parse::{self, Broken, Parsed},
    places::Content,
    problem::Fault,
    skill,
    walk::{self, Found},
};

/// What came of reading one file.
#[derive(Debug)]
pub(crate) enum Loaded {
    Agent(Parsed),
    Skill(Option<Skill>),
    Broken(Broken),
}

pub(crate) fn read(file: &Found) -> Result<String, Fault> {
    if file.size_bytes > MAX_FILE_BYTES as u64 {
        return Err(Fault::whole(format!("it is over {} KiB; shorten it", MAX_FILE_BYTES >> 10)));
    }
    let text = read_regular(&file.path, file.size_bytes, MAX_FILE_BYTES);
    Ok(text.map_err(|error| walk::unreadable(&error))?.content)
}

pub(crate) fn load(file: &Found, tools: &'static [BuiltinTool]) -> Result<Loaded, Broken> {
    let text = read(file)?;
    match file.source.content {
        Content::Agents(format) => {
            parse::parse(text, format, Some((&file.path, &file.source)), tools).map(Loaded::Agent)
        }
        Content::Skills => Ok(Loaded::Skill(skill::parse(text, &file.path)?)),
        Content::Commands => unreachable!("no folder of commands is among a library's sources"),
    }
}
