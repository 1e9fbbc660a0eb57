//! Finds the `raw_syscalls` events of a file, and reads their samples by the formats that it gives.

use memchr::memmem;
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;

use crate::base::ids::{Pid, Tid, Time};
use crate::format::perf::file::Features;
use crate::format::perf::{Body, Record, SampleType, StreamId, Streams};
use crate::syscall::capture::Abi;

/// Formats are a few hundred bytes long.
const MAX_FORMAT: usize = 4096;

#[derive(Default)]
pub struct Tracepoints {
    /// None if the machine is not one whose calls are known.
    pub abi: Option<Abi>,
    pub enter: Option<Tracepoint>,
    pub exit: Option<Tracepoint>,
}

pub struct Tracepoint {
    /// The first, if the event was given twice.
    pub stream: StreamId,
    pub has_stacks: bool,
    id: Field,
    /// The arguments, or the result.
    values: Field,
}

/// A sample of a tracepoint.
pub struct Hit<'a> {
    pub pid: Pid,
    pub tid: Tid,
    pub time: Time,
    pub raw: &'a [u8],
}

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    size: usize,
}

impl<'a> Hit<'a> {
    #[inline]
    pub fn of(record: &'a Record, streams: &Streams) -> Option<Self> {
        let (tid, raw) = record.plain_sample(streams).or_else(|| match record.body(streams) {
            Ok(Body::Sample(sample)) => sample.origin.tid.zip(sample.raw),
            _ => None,
        })?;
        Some(Self { pid: record.pid()?, tid, time: record.time()?, raw })
    }
}

impl Tracepoints {
    pub fn find(streams: &Streams, features: &Features) -> Self {
        let formats = features.tracing_data.as_deref().unwrap_or_default();
        Self {
            abi: match features.arch.as_deref() {
                Some("x86_64") => Some(Abi::X86_64),
                Some("i386" | "i486" | "i586" | "i686") => Some(Abi::I386),
                Some("aarch64" | "arm64") => Some(Abi::Aarch64),
                _ => None,
            },
            enter: Tracepoint::find(streams, formats, "sys_enter", "args[6]"),
            exit: Tracepoint::find(streams, formats, "sys_exit", "ret"),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tracepoint> {
        self.enter.iter().chain(&self.exit)
    }
}

impl Tracepoint {
    fn find(streams: &Streams, formats: &[u8], name: &str, values: &str) -> Option<Self> {
        let title = format!("name: {name}\nID: ");
        let format = &formats[memmem::find(formats, title.as_bytes())? + title.len()..];
        let format = String::from_utf8_lossy(&format[..format.len().min(MAX_FORMAT)]);
        let (format, _) = format.split_once("\nprint fmt:")?;
        let config: u64 = format.lines().next()?.parse().ok()?;
        let needed = SampleType::RAW | SampleType::TID | SampleType::TIME;
        let stream = streams.iter().find(|&stream| {
            let attr = streams.attr(stream);
            (attr.kind, attr.config) == (PERF_TYPE_TRACEPOINT, config)
                && attr.sample_type.contains(needed)
        })?;
        let stacks = SampleType::CALLCHAIN | SampleType::STACK_USER;
        let has_stacks = streams.attr(stream).sample_type.intersects(stacks);
        let (id, values) = (Field::find(format, "id")?, Field::find(format, values)?);
        matches!(id.size, 4 | 8).then_some(Self { stream, has_stacks, id, values })
    }

    /// The call's number, which is -1 at the exit of `rt_sigreturn`.
    #[inline]
    pub fn number(&self, raw: &[u8]) -> Option<i32> {
        Some(i32::from_le_bytes(*self.id.of(raw)?.first_chunk()?))
    }

    #[inline]
    pub fn args(&self, raw: &[u8]) -> Option<[u64; 6]> {
        let bytes = self.values.of(raw)?;
        match (bytes.as_chunks::<8>(), bytes.as_chunks::<4>()) {
            ((long, []), _) if long.len() == 6 => {
                Some(std::array::from_fn(|i| u64::from_le_bytes(long[i])))
            }
            (_, (short, [])) if short.len() == 6 => {
                Some(std::array::from_fn(|i| u32::from_le_bytes(short[i]).into()))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn result(&self, raw: &[u8]) -> Option<i64> {
        let bytes = self.values.of(raw)?;
        let short = || Some(i32::from_le_bytes(bytes.try_into().ok()?).into());
        bytes.try_into().ok().map(i64::from_le_bytes).or_else(short)
    }
}

impl Field {
    /// From a line such as `field:long id; offset:8; size:8; signed:1;`.
    fn find(format: &str, name: &str) -> Option<Self> {
        let mut parts = format.split_once(&format!(" {name};"))?.1.split(';');
        let mut number = |key| parts.next()?.trim().strip_prefix(key)?.parse().ok();
        Some(Self { offset: number("offset:")?, size: number("size:")? })
    }

    #[inline]
    fn of(self, raw: &[u8]) -> Option<&[u8]> {
        raw.get(self.offset..)?.get(..self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::perf::Attr;

    #[test]
    fn fields_are_where_the_file_says() {
        let formats = "name: sys_enter_read\nID: 7\nformat:\n\nprint fmt: \"\"\n\
                       name: sys_exit\nID: 21\nformat:\n\
                       \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
                       \tfield:long id;\toffset:12;\tsize:4;\tsigned:1;\n\
                       \tfield:long ret;\toffset:16;\tsize:4;\tsigned:1;\n\nprint fmt: \"\"";
        let mut streams = Streams::default();
        for config in [7, 21] {
            let attr = Attr { kind: PERF_TYPE_TRACEPOINT, config, ..Attr::synthetic() };
            streams.add(attr, [config]);
        }
        let features = Features { tracing_data: Some(formats.into()), ..Features::default() };
        let Tracepoints { enter: None, exit: Some(exit), .. } =
            Tracepoints::find(&streams, &features)
        else {
            panic!("the exit alone is in the file");
        };
        let raw = [0, 0, 0, 3, -9].map(i32::to_le_bytes).concat();
        assert_eq!((exit.stream, exit.number(&raw)), (StreamId(1), Some(3)));
        assert_eq!((exit.result(&raw), exit.result(&raw[..19])), (Some(-9), None));
    }
}
