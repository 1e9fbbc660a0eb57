//! Tests that cross layers.

mod foreign_files;
