//! The live tests, a module for each topic. [`tracer_tests`] is their harness.

mod attach;
mod capture;
mod command;
mod descriptors;
mod endings;
mod errors;
mod events;
mod follow;
mod format;
mod incidents;
mod json;
mod loss;
mod odd_calls;
mod order;
mod output;
mod perf_files;
mod readers;
mod recording;
mod replay;
mod rows;
mod selection;
mod signals;
mod stack_selection;
mod stacks;
mod summary;
mod why;
