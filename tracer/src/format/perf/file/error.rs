//! Why a file cannot be read further, and where.

use std::io;

use super::MAX_METADATA;
use crate::format::perf::Error;

#[derive(Debug, thiserror::Error)]
#[error("at offset {offset}: {problem}")]
pub struct ReadError {
    /// In the file. For a compressed record, that of the compressed data.
    pub offset: u64,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("this is not a perf.data file: it does not start with PERFILE2")]
    NotPerfData,
    #[error("the file is cut short")]
    Cut,
    #[error(
        "the recording was never finished, as when its writer is killed or the disk fills; \
         its last moments may be missing"
    )]
    Unfinished,
    #[error("{0} is damaged")]
    Damaged(&'static str),
    #[error("the description of the records is over the limit of {} MB", MAX_METADATA >> 20)]
    TooLarge,
    #[error(
        "the samples are in other files, as `perf record --threads` leaves them; \
         join them with `perf inject -i DIRECTORY -o FILE`"
    )]
    Directory,
    #[error("the compressed data is damaged: {0}")]
    Compression(io::Error),
    #[error(transparent)]
    Record(#[from] Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Problem {
    pub(super) fn at(self, offset: u64) -> ReadError {
        ReadError { offset, problem: self }
    }
}
