//! Records made in user space, laid out as the kernel would for [`Attr::synthetic`](super::Attr::synthetic).
//!
//! `id` is the id that the synthetic event has in [`Streams`](super::Streams).

use bytes::{BufMut, Bytes};
use perf_event_open_sys::bindings as abi;

use super::wire::Header;
use super::{Comm, FileId, Mmap, kind};
use crate::base::ids::{Pid, Tid, Time};

/// The longest payload of [`raw_sample`]: a record's size has 16 bits.
pub const MAX_PAYLOAD: usize = 65_528 - Header::SIZE - 4 * 8 - 4;

/// Longer names are cut, so that any name fits a record.
const MAX_NAME: usize = 32 << 10;

const NO_IP: u64 = 0;

/// An id for the synthetic event. The kernel counts its own up from 1, and never gets here.
pub const SYNTHETIC_ID: u64 = 1 << 62;

/// The payload is padded with zeros to 4 modulo 8.
///
/// # Panics
/// If the payload is longer than [`MAX_PAYLOAD`].
pub fn raw_sample(id: u64, pid: Pid, tid: Tid, time: Time, payload: &[u8]) -> Bytes {
    assert!(payload.len() <= MAX_PAYLOAD, "a payload of {} bytes", payload.len());
    let padded = (payload.len() + 4).next_multiple_of(8) - 4;
    record(abi::PERF_RECORD_SAMPLE, 0, |out| {
        out.put_u64_ne(id);
        out.put_u64_ne(NO_IP);
        put_task(out, pid, tid);
        out.put_u64_ne(time.0);
        out.put_u32_ne(padded as u32);
        out.put_slice(payload);
        out.put_bytes(0, padded - payload.len());
    })
}

/// A build id is cut to the 20 bytes that the record has room for.
pub fn mmap2(id: u64, time: Time, mmap: &Mmap<'_>) -> Bytes {
    let mut misc = if mmap.is_executable() { 0 } else { abi::PERF_RECORD_MISC_MMAP_DATA };
    if let FileId::BuildId(_) = mmap.file {
        misc |= abi::PERF_RECORD_MISC_MMAP_BUILD_ID;
    }
    record(abi::PERF_RECORD_MMAP2, misc, |out| {
        put_task(out, mmap.pid, mmap.tid);
        out.put_u64_ne(mmap.start);
        out.put_u64_ne(mmap.len);
        out.put_u64_ne(mmap.offset);
        match mmap.file {
            FileId::BuildId(build_id) => {
                let size = build_id.len().min(FileId::MAX_BUILD_ID);
                out.put_slice(&[size as u8, 0, 0, 0]);
                out.put_slice(&build_id[..size]);
                out.put_bytes(0, FileId::MAX_BUILD_ID - size);
            }
            FileId::Inode { major, minor, inode, generation } => {
                out.put_u32_ne(major);
                out.put_u32_ne(minor);
                out.put_u64_ne(inode);
                out.put_u64_ne(generation);
            }
            FileId::Unknown => out.put_bytes(0, 24),
        }
        out.put_u32_ne(mmap.prot);
        out.put_u32_ne(mmap.flags);
        put_name(out, mmap.path);
        put_trailer(out, id, mmap.pid, mmap.tid, time);
    })
}

/// Tells perf that the kernel's code starts at `text`.
pub fn kernel_mapping(id: u64, text: u64) -> Bytes {
    let (pid, tid) = (Pid(u32::MAX), Tid(0));
    record(abi::PERF_RECORD_MMAP, abi::PERF_RECORD_MISC_KERNEL, |out| {
        put_task(out, pid, tid);
        [text, u64::MAX - text, text].into_iter().for_each(|word| out.put_u64_ne(word));
        put_name(out, b"[kernel.kallsyms]_text");
        put_trailer(out, id, pid, tid, Time(0));
    })
}

pub fn comm(id: u64, time: Time, comm: &Comm<'_>) -> Bytes {
    let misc = if comm.exec { abi::PERF_RECORD_MISC_COMM_EXEC } else { 0 };
    record(abi::PERF_RECORD_COMM, misc, |out| {
        put_task(out, comm.pid, comm.tid);
        put_name(out, comm.name);
        put_trailer(out, id, comm.pid, comm.tid, time);
    })
}

/// For an event of [`Attr::sampled`](super::Attr::sampled), whose trailer also has a CPU.
pub fn lost_samples(id: u64, time: Time, samples: u64) -> Bytes {
    const NO_TASK_OR_CPU: u64 = 0;
    record(abi::PERF_RECORD_LOST_SAMPLES, 0, |out| {
        let words = [samples, NO_TASK_OR_CPU, time.0, NO_TASK_OR_CPU, id];
        words.into_iter().for_each(|word| out.put_u64_ne(word));
    })
}

/// Tells perf how the ticks of a hardware trace turn into times.
pub fn time_conv([shift, multiplier, zero, is_known]: [u64; 4]) -> Bytes {
    const COUNTER_NEVER_WRAPS: [u64; 2] = [0, u64::MAX];
    record(kind::TIME_CONV, 0, |out| {
        let words = [shift, multiplier, zero].into_iter().chain(COUNTER_NEVER_WRAPS);
        words.for_each(|word| out.put_u64_ne(word));
        out.put_u64_le(is_known);
    })
}

/// Describes the hardware of a trace to perf's decoder of that `kind`.
pub fn auxtrace_info(kind: u32, words: &[u64]) -> Bytes {
    record(kind::AUXTRACE_INFO, 0, |out| {
        out.put_u32_ne(kind);
        out.put_u32_ne(0);
        words.iter().for_each(|&word| out.put_u64_ne(word));
    })
}

/// A record, and after it the part of the `index`th AUX area that starts at `offset`, padded with
/// zeros. `reference` is the hardware's own clock.
pub fn auxtrace(index: u32, cpu: u32, offset: u64, reference: u64, trace: &[u8]) -> Vec<u8> {
    const ANY_THREAD: u32 = u32::MAX;
    let size = trace.len().next_multiple_of(8);
    let head = record(kind::AUXTRACE, 0, |out| {
        [size as u64, offset, reference].into_iter().for_each(|word| out.put_u64_ne(word));
        [index, ANY_THREAD, cpu, 0].into_iter().for_each(|word| out.put_u32_ne(word));
    });
    [&head, trace, &[0; 8][..size - trace.len()]].concat()
}

fn record(kind: u32, misc: u32, put_body: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut out = Vec::with_capacity(128);
    out.put_u32_ne(kind);
    let has_mode = misc & abi::PERF_RECORD_MISC_CPUMODE_MASK != 0;
    out.put_u16_ne(if has_mode { misc } else { misc | abi::PERF_RECORD_MISC_USER } as u16);
    out.put_u16_ne(0);
    put_body(&mut out);
    let size = u16::try_from(out.len()).expect("the caller keeps to MAX_PAYLOAD");
    out[6..Header::SIZE].copy_from_slice(&size.to_ne_bytes());
    out.into()
}

fn put_task(out: &mut Vec<u8>, pid: Pid, tid: Tid) {
    out.put_u32_ne(pid.0);
    out.put_u32_ne(tid.0);
}

fn put_name(out: &mut Vec<u8>, name: &[u8]) {
    let name = &name[..name.len().min(MAX_NAME)];
    out.put_slice(name);
    out.put_bytes(0, 8 - name.len() % 8);
}

fn put_trailer(out: &mut Vec<u8>, id: u64, pid: Pid, tid: Tid, time: Time) {
    put_task(out, pid, tid);
    out.put_u64_ne(time.0);
    out.put_u64_ne(id);
}
