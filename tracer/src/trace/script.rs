//! Writes the records that the kernel side would, for tests of all that comes after them.
//!
//! Times are in milliseconds. Thread `n` belongs to process `n / 100 * 100`.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_ebpf::exchange::Turn;
use tracer_ebpf::item::{self, Header, kind};
use tracer_ebpf::piece::{self, File};
use tracer_ebpf::why::{self, Blocked, Circumstances, Conversation, Party, Split, Wake, off_cpu};
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::{Event, Observer, Options, Trace};
use crate::base::ids::{Pid, Tid, Time};
use crate::format::payload::{self, Note};
use crate::format::perf::{Attr, FileId, Mmap, Streams, encode};
use crate::syscall;
use crate::syscall::capture::{Abi, Phase, push_piece};

pub const MS: u64 = 1_000_000;
/// Each function that a script names gets the next few bytes from here on.
const CODE: u64 = 0x10_0000;
const FUNCTION_BYTES: u64 = 16;
const KERNEL_HALF: u64 = 0xffff << 48;
const TCP_ESTABLISHED: u16 = 1;
const TCP_LISTEN: u16 = 10;

#[derive(Default)]
pub struct Script {
    pub records: Vec<u8>,
    functions: u64,
    /// By socket, its turns so far.
    turns: FxHashMap<u32, u32>,
}

/// One end of a TCP connection on 10.0.0.1.
#[derive(Clone, Copy)]
pub struct End {
    pub is_client: bool,
    pub client_port: u32,
    pub server_port: u32,
}

impl End {
    pub fn inode(self) -> u32 {
        2 * self.client_port + u32::from(self.is_client)
    }

    pub fn across(self) -> Self {
        Self { is_client: !self.is_client, ..self }
    }
}

/// A call that is being written. It sleeps throughout, unless its split says otherwise.
pub struct Step {
    pub call: item::Call,
    pub circumstances: Circumstances,
    args: [u64; 6],
    pieces: Vec<u8>,
}

fn process(tid: u32) -> Pid {
    Pid(tid / 100 * 100)
}

pub fn header(kind: u8, tid: u32, time: u64) -> Header {
    payload::header(kind, process(tid), Tid(tid), Time(time * MS))
}

/// Thread `n` is named `tn`.
pub fn party(tid: u32) -> Party {
    let mut comm = [0; 16];
    comm.iter_mut().zip(format!("t{tid}").bytes()).for_each(|(to, from)| *to = from);
    Party { pid: process(tid).0, tid, comm }
}

pub fn split(kind: u32, milliseconds: u64) -> Split {
    let mut split = Split::default();
    split.off_cpu[kind as usize] = milliseconds * MS;
    split
}

pub fn number(name: &str) -> u32 {
    syscall::all(Abi::X86_64).find(|(_, row)| row.name == name).unwrap().0
}

impl Step {
    pub fn new(tid: u32, (from, to): (u64, u64), name: &str, args: &[u64], result: i64) -> Self {
        let (header, number) = (header(kind::CALL, tid, to), number(name));
        Self {
            call: item::Call {
                header,
                entered: from * MS,
                result,
                number,
                arg_count: 6,
                ..Default::default()
            },
            circumstances: Circumstances {
                split: split(off_cpu::SLEEPING, to - from),
                ready: -1,
                ..Default::default()
            },
            args: std::array::from_fn(|index| args.get(index).copied().unwrap_or(0)),
            pieces: Vec::new(),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn flags(self, flags: u32) -> Self {
        self.with(|step| step.call.header.flags |= flags)
    }

    pub fn pending(self) -> Self {
        self.with(|step| step.call.header.kind = kind::CALL_PENDING)
    }

    pub fn memory(self, address: u64, bytes: &[u8]) -> Self {
        self.with(|step| {
            push_piece(&mut step.pieces, piece::kind::MEMORY, Phase::Exit, address, bytes)
        })
    }

    /// This and the `on_` methods say what descriptor 3 is.
    fn describe(self, file: File, tail: &[u8], conversation: Conversation) -> Self {
        self.with(|Self { pieces, .. }| {
            push_piece(
                pieces,
                piece::kind::DESCRIPTOR,
                Phase::Exit,
                3,
                &[file.as_bytes(), tail].concat(),
            );
            push_piece(pieces, piece::kind::CONVERSATION, Phase::Exit, 3, conversation.as_bytes());
        })
    }

    pub fn on_file(self, name: &str) -> Self {
        let inode = crc32fast::hash(name.as_bytes()).into();
        let file = File { inode, mode: libc::S_IFREG as u16, ..File::default() };
        self.describe(file, format!("{name}\0").as_bytes(), Conversation::new_zeroed())
    }

    pub fn on_pipe(self, inode: u64, received_at: u64) -> Self {
        let magic = linux_raw_sys::general::PIPEFS_MAGIC;
        let file = File {
            inode,
            magic,
            mode: libc::S_IFIFO as u16,
            flags: File::PSEUDO,
            ..File::default()
        };
        self.describe(
            file,
            b"\0",
            Conversation { received_at: received_at * MS, ..Conversation::new_zeroed() },
        )
    }

    /// A TCP socket to 10.0.0.1:80 whose last request was `??`, or with `role::OTHER` a listener.
    pub fn on_socket(self, role: u32, sent_at: u64, received_at: u64) -> Self {
        self.on_inode(None, role, sent_at, received_at)
    }

    pub fn on_accepted(self, end: End) -> Self {
        self.on_inode(Some(end), why::role::ACCEPTED, 0, 0)
    }

    pub fn on_connected(self, end: End, sent_at: u64) -> Self {
        self.on_inode(Some(end), why::role::CLIENT, sent_at, 0)
    }

    fn on_inode(self, end: Option<End>, role: u32, sent_at: u64, received_at: u64) -> Self {
        let mut socket = piece::Socket {
            family: libc::AF_INET as u16,
            state: if role == why::role::OTHER { TCP_LISTEN } else { TCP_ESTABLISHED },
            kind: libc::SOCK_STREAM as u16,
            protocol: libc::IPPROTO_TCP as u16,
            remote_port: 80,
            ..Default::default()
        };
        socket.remote_address[..4].copy_from_slice(&[10, 0, 0, 1]);
        if let Some(end) = end.filter(|end| !end.is_client) {
            socket.local_address = socket.remote_address;
            (socket.local_port, socket.remote_port) = (end.server_port, end.client_port);
        }
        let inode = end.map_or(0, |end| end.inode().into());
        let (sent_at, received_at) = (sent_at * MS, received_at * MS);
        let conversation =
            Conversation { sent_at, received_at, role, request_len: 2, request: [b'?'; 64] };
        let file =
            File { inode, mode: libc::S_IFSOCK as u16, flags: File::SOCKET, ..File::default() };
        self.describe(file, socket.as_bytes(), conversation)
    }
}

impl Script {
    pub fn with_threads(tids: &[u32]) -> Self {
        let mut script = Self::default();
        for &tid in tids {
            script.item(
                &item::Start {
                    header: header(kind::START, tid, 0),
                    comm: party(tid).comm,
                    ..Default::default()
                },
                &[],
            );
        }
        script
    }

    fn payload(&mut self, payload: &[u8]) -> &mut Self {
        let time = payload::items(payload).next().unwrap().1.time();
        self.records.extend(encode::raw_sample(
            encode::SYNTHETIC_ID,
            Pid(0),
            Tid(0),
            time,
            payload,
        ));
        self
    }

    pub fn item(&mut self, fixed: &(impl IntoBytes + Immutable), tail: &[u8]) -> &mut Self {
        self.payload(&payload::single(fixed, tail))
    }

    pub fn note(&mut self, tid: u32, time: u64, note: &Note) -> &mut Self {
        self.payload(&note.about(process(tid), Tid(tid), Time(time * MS)))
    }

    pub fn mark(&mut self, time: u64) -> &mut Self {
        self.item(&header(kind::MARK, 0, time), &[])
    }

    pub fn call(&mut self, mut step: Step) -> &mut Self {
        push_piece(
            &mut step.pieces,
            piece::kind::CIRCUMSTANCES,
            Phase::Exit,
            0,
            step.circumstances.as_bytes(),
        );
        self.item(&step.call, &[step.args.as_bytes(), &step.pieces].concat())
    }

    pub fn gap(&mut self, tid: u32, (from, to): (u64, u64), split: Split) -> &mut Self {
        self.item(&why::Gap { header: header(kind::GAP, tid, to), since: from * MS, split }, &[])
    }

    /// The sleep is ended from the kernel function of that name, by a thread or else by an interrupt.
    pub fn wake(
        &mut self,
        tid: u32,
        (from, to): (u64, u64),
        waker: Option<u32>,
        function: &str,
    ) -> &mut Self {
        let mut wake = Wake {
            header: header(kind::WAKE, tid, to),
            since: from * MS,
            asleep_since: from * MS,
            ..Wake::new_zeroed()
        };
        wake.waker = waker.map(party).unwrap_or_default();
        wake.waker_frames = self.kernel_frames(function);
        self.item(&wake, &[])
    }

    /// A kernel stack of these functions, innermost first.
    pub fn kernel_frames(&mut self, functions: &str) -> why::KernelFrames {
        let mut frames = why::KernelFrames::default();
        for (frame, name) in frames.iter_mut().zip(functions.split(' ')) {
            let (start, name) = (self.new_function() | KERNEL_HALF, name.into());
            let symbol =
                Note::KernelSymbol { start, len: FUNCTION_BYTES, name, module: String::new() };
            self.note(0, 0, &symbol);
            *frame = start + 8;
        }
        frames
    }

    /// The call that the thread enters at this time is made from a function of that name.
    pub fn stack(&mut self, tid: u32, time: u64, function: &str) -> &mut Self {
        let (start, pid) = (self.new_function(), process(tid));
        let (prot, path) = (libc::PROT_EXEC as u32, &b"//anon"[..]);
        let mapping = Mmap {
            pid,
            tid: pid.leader(),
            start,
            len: FUNCTION_BYTES,
            offset: 0,
            file: FileId::Unknown,
            prot,
            flags: 0,
            path,
        };
        self.records.extend(encode::mmap2(encode::SYNTHETIC_ID, Time(0), &mapping));
        self.item(
            &header(payload::kind::JIT_NAMES, tid, 0),
            format!("{start:x} {FUNCTION_BYTES:x} {function}\n").as_bytes(),
        );
        self.same_stack(tid, time)
    }

    /// From the function that was named last.
    pub fn same_stack(&mut self, tid: u32, time: u64) -> &mut Self {
        let start = CODE + self.functions * FUNCTION_BYTES;
        let header = header(kind::BLOCKED, tid, time);
        self.item(
            &Blocked { header, since: time * MS, instruction: start + 8, ..Blocked::new_zeroed() },
            &[],
        )
    }

    pub fn write(&mut self, tid: u32, time: u64, end: End, bytes: &[u8]) -> &mut Self {
        self.turn(header(kind::TURN, tid, time), end, (Turn::SENT, 0), bytes)
    }

    /// The bytes have been there since the first of the two times.
    pub fn read(
        &mut self,
        tid: u32,
        (since, time): (u64, u64),
        end: End,
        bytes: &[u8],
    ) -> &mut Self {
        self.turn(header(kind::TURN, tid, time), end, (0, since * MS), bytes)
    }

    pub fn close(&mut self, tid: u32, time: u64, end: End) -> &mut Self {
        self.turn(header(kind::TURN, tid, time), end, (Turn::CLOSED, 0), b"")
    }

    fn turn(
        &mut self,
        mut header: Header,
        end: End,
        (flags, since): (u32, u64),
        bytes: &[u8],
    ) -> &mut Self {
        let (socket, mut pieces) = (end.inode(), Vec::new());
        let serial = *self.turns.entry(socket).and_modify(|serial| *serial += 1).or_insert(1);
        header.flags = flags | if end.is_client { why::role::CLIENT } else { why::role::ACCEPTED };
        push_piece(&mut pieces, piece::kind::MESSAGE, Phase::Exit, 0, bytes);
        let mut ports = [end.server_port, end.client_port];
        ports.rotate_left(end.is_client.into());
        let mut address = [0; 16];
        address[..4].copy_from_slice(&[10, 0, 0, 1]);
        let description = piece::Socket {
            family: libc::AF_INET as u16,
            kind: libc::SOCK_STREAM as u16,
            protocol: libc::IPPROTO_TCP as u16,
            state: TCP_ESTABLISHED,
            local_address: address,
            remote_address: address,
            local_port: ports[0],
            remote_port: ports[1],
            peer_inode: 0,
        };
        let file = File { mode: libc::S_IFSOCK as u16, flags: File::SOCKET, ..File::default() };
        let file = [file.as_bytes(), description.as_bytes()].concat();
        push_piece(&mut pieces, piece::kind::DESCRIPTOR, Phase::Exit, 3, &file);
        let len = bytes.len() as u32;
        self.item(&Turn { header, since, socket, descriptor: 3, len, serial }, &pieces)
    }

    /// A sleep under the threshold, in a call that succeeds.
    pub fn short_wait(
        &mut self,
        tid: u32,
        (from, to): (u64, u64),
        name: &str,
        waker: u32,
    ) -> &mut Self {
        let wait = why::ShortWait {
            header: header(kind::SHORT_WAIT, tid, to),
            since: from * MS,
            off_cpu: split(off_cpu::SLEEPING, to - from).off_cpu,
            number: number(name),
            waker,
            result: 1,
            ..why::ShortWait::new_zeroed()
        };
        self.item(&wait, &[])
    }

    /// Waits for the disk that were too brief to be reported, and that took so many milliseconds together.
    pub fn brief_waits(
        &mut self,
        tid: u32,
        (from, to): (u64, u64),
        name: &str,
        sum: u64,
    ) -> &mut Self {
        let wait = why::ShortWait {
            header: Header { flags: why::ShortWait::SUMMED, ..header(kind::SHORT_WAIT, tid, to) },
            since: from * MS,
            off_cpu: [0, 50_000, 0, 0],
            sum_ns: (sum * MS) as u32,
            number: number(name),
            ..why::ShortWait::new_zeroed()
        };
        self.item(&wait, &[])
    }

    /// `flags` are those of a [`item::Start`]. Thread 0 is no creator.
    pub fn start(&mut self, tid: u32, time: u64, creator: u32, flags: u32) -> &mut Self {
        let header = Header { flags, ..header(kind::START, tid, time) };
        let (parent_pid, comm) = (process(creator).0, party(tid).comm);
        self.item(&item::Start { header, parent_pid, parent_tid: creator, comm }, &[])
    }

    pub fn execute(&mut self, tid: u32, time: u64, command: &str) -> &mut Self {
        let (arguments, mut pieces) = (command.replace(' ', "\0"), Vec::new());
        let key = piece::image::ARGUMENTS;
        push_piece(&mut pieces, piece::kind::IMAGE, Phase::Exit, key, arguments.as_bytes());
        self.item(&header(kind::ARGUMENTS, tid, time), &pieces)
    }

    pub fn exit(&mut self, tid: u32, time: u64) -> &mut Self {
        let header = header(kind::EXIT, tid, time);
        self.item(&item::Exit { header, status: 0, superseded_by: 0 }, &[])
    }

    fn new_function(&mut self) -> u64 {
        self.functions += 1;
        CODE + self.functions * FUNCTION_BYTES
    }

    pub fn play(&self, options: Options, observe: impl FnMut(&Event<'_>)) {
        let mut streams = Streams::default();
        streams.add(Attr::synthetic(), [encode::SYNTHETIC_ID]);
        let (mut trace, mut observer) = (Trace::new(&streams, options), Closure(observe));
        for record in streams.records(self.records.clone().into()) {
            trace.push(record.unwrap(), &mut observer).unwrap();
        }
        trace.finish(&mut observer).unwrap();
    }
}

struct Closure<F>(F);

impl<F: FnMut(&Event<'_>)> Observer for Closure<F> {
    fn observe(&mut self, event: &Event<'_>) -> Result<()> {
        self.0(event);
        Ok(())
    }
}
