//! The live tests, a module for each topic. [`tracer_tests`] is their harness.

mod rows;
