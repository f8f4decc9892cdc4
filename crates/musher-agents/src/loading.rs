//! Reads one agent or skill file.

use musher_protocol::{
    BuiltinTool, Skill,
    bytes::{Strays, read_file},
};

use crate::{
    files::MAX_FILE_BYTES,
    parse::{self, Broken, Parsed},
    places::Content,
    problem::Fault,
    recipe::Recipe,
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
    match read_file(&file.path, MAX_FILE_BYTES, Strays::Guessed) {
        Ok(Some(text)) if !text.is_cut => Ok(text.content),
        Ok(Some(_)) => {
            Err(Fault::whole(format!("it is over {} KiB; shorten it", MAX_FILE_BYTES >> 10)))
        }
        Ok(None) => Err(Fault::whole("it was removed while being read")),
        Err(error) => Err(walk::unreadable(&error)),
    }
}

pub(crate) fn load(file: &Found, tools: &'static [BuiltinTool]) -> Result<Loaded, Broken> {
    let text = read(file)?;
    match file.source.content {
        Content::Agents(format) => {
            parse::parse(text, format, Some((&file.path, &file.source)), tools).map(Loaded::Agent)
        }
        Content::Skills => Ok(Loaded::Skill(Recipe::parse(text, file)?.into_skill(file))),
        Content::Commands | Content::Workflows | Content::Rules => {
            unreachable!("a library has no such source")
        }
    }
}
