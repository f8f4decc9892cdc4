//! The client against real servers: a scripted one, and one on the official Python SDK.

mod http;
mod sdk;
mod stdio;
mod support;
