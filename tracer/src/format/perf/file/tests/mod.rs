mod reading;
mod writing;

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use super::{ReadError, Reader, has_table_at_end};
use crate::format::perf::Record;

struct Pipe<R>(R);

impl<R: Read> Read for Pipe<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R> Seek for Pipe<R> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

/// Checks on the way that an error is the last item.
fn read_all(reader: &mut Reader<impl Read + Seek>) -> (Vec<Record>, Option<ReadError>) {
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

/// The records' times and the error. What is in the format for pipes is read from one.
fn times(file: &[u8]) -> (Vec<u64>, Option<String>) {
    fn of(reader: Result<Reader<impl Read + Seek>, ReadError>) -> (Vec<u64>, Option<String>) {
        let (records, error) = match reader {
            Ok(mut reader) => read_all(&mut reader),
            Err(error) => (Vec::new(), Some(error)),
        };
        let times = records.iter().map(|record| record.time().unwrap().0);
        (times.collect(), error.map(|error| error.to_string()))
    }
    match has_table_at_end(file) {
        true => of(Reader::new(Cursor::new(file))),
        false => of(Reader::new(Pipe(file))),
    }
}
