//! Tests that cross layers.

mod foreign_files;
mod layers;
mod many_cpus;
