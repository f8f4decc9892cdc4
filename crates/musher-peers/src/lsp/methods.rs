//! The methods that Musher calls, in plain JSON.
//!
//! With the protocol's full types, one odd field that Musher never reads would spoil an answer.

use async_lsp::lsp_types::{notification::Notification, request::Request};
use serde_json::Value;

macro_rules! requests {
    ($($name:ident = $method:literal,)*) => {$(
        pub(crate) enum $name {}
        impl Request for $name {
            type Params = Value;
            type Result = Value;
            const METHOD: &'static str = $method;
        }
    )*};
}

macro_rules! notifications {
    ($($name:ident = $method:literal,)*) => {$(
        pub(crate) enum $name {}
        impl Notification for $name {
            type Params = Value;
            const METHOD: &'static str = $method;
        }
    )*};
}

requests! {
    Initialize = "initialize",
    Definition = "textDocument/definition",
    References = "textDocument/references",
    Hover = "textDocument/hover",
    DocumentSymbols = "textDocument/documentSymbol",
    WorkspaceSymbols = "workspace/symbol",
    PullDiagnostics = "textDocument/diagnostic",
}

notifications! {
    Initialized = "initialized",
    DidChangeConfiguration = "workspace/didChangeConfiguration",
    DidChangeFiles = "workspace/didChangeWatchedFiles",
    DidOpen = "textDocument/didOpen",
    DidChange = "textDocument/didChange",
    DidSave = "textDocument/didSave",
    DidClose = "textDocument/didClose",
}
