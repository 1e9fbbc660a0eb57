//! Why some bytes are not a record. Whoever knows where they came from adds the offset.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("a record is shorter than its fields")]
    Short,
    #[error("a record claims {size} bytes, which is less than its header")]
    BadSize { size: usize },
    #[error("the data ends {present} bytes into a record")]
    Cut { present: usize },
    #[error("a record comes before any event is described")]
    NoEvents,
    #[error("a record has the id {0}, which belongs to no event")]
    UnknownId(u64),
    #[error(
        "the records of {first} and {second} cannot be told apart, as they have no id in the same \
         place; record them with PERF_SAMPLE_IDENTIFIER (perf record --sample-identifier)"
    )]
    Ambiguous { first: String, second: String },
    #[error("an event has the unknown {what} {bits:#x}; a newer tracer may read it")]
    UnknownLayout { what: &'static str, bits: u64 },
    #[error("a sample says that {used} bytes of its {size}-byte stack copy are in use")]
    BadStack { size: u64, used: u64 },
}
