//! Black-box tests: the real binary against a scripted model server.

#[macro_use]
extern crate musher_test_needs;

mod access;
mod acp;
mod background;
mod control;
mod demo;
mod errors;
mod eval;
mod gateway;
mod habits;
mod input;
mod interface;
mod kept_jobs;
mod listings;
mod live;
mod login;
mod manual;
mod mcp;
mod mcp_servers;
mod pty;
mod run;
mod sessions;
mod signals;
mod support;
mod terminal;
mod trajectories;
mod tree;
mod trust;
mod web;
