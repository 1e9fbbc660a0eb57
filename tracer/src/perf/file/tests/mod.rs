mod reading;
mod writing;

use std::io::{Cursor, Read};

use super::{ReadError, Reader};
use crate::perf::Record;

/// Checks on the way that an error is the last item.
fn read_all(reader: &mut Reader<impl Read>) -> (Vec<Record>, Option<ReadError>) {
    let mut records = Vec::new();
    while let Some(item) = reader.next() {
        match item {
            Ok(record) => records.push(record),
            Err(error) => {
                assert!(reader.next().is_none(), "something follows: {error}");
                return (records, Some(error));
            }
        }
    }
    (records, None)
}

/// The records' times and the error, which must be the same with and without seeking.
fn times(file: &[u8]) -> (Vec<u64>, Option<String>) {
    fn of(reader: Result<Reader<impl Read>, ReadError>) -> (Vec<u64>, Option<String>) {
        let (records, error) = match reader {
            Ok(mut reader) => read_all(&mut reader),
            Err(error) => (Vec::new(), Some(error)),
        };
        let times = records.iter().map(|record| record.time().unwrap().0);
        (times.collect(), error.map(|error| error.to_string()))
    }
    let seeking = of(Reader::new(Cursor::new(file)));
    assert_eq!(seeking, of(Reader::forward(file)));
    seeking
}
