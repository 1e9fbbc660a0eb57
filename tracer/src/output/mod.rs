//! The views: records and events go in, bytes come out.

pub mod dump;
