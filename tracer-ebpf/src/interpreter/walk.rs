//! The state of a walk, and the steps that all languages share.
//!
//! It is too large for the BPF stack, and each index into it has a bound that the verifier can see.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::recent::{Frames, Identities};
use super::{Entry, Interpreted, Interpreter, Origin, entry, language, php, python, ruby};
use crate::at_most;
use crate::item::{PAYLOAD_PREFIX, kind};

pub trait Memory {
    /// All or nothing.
    fn read(&self, address: u64, to: &mut [u8]) -> bool;

    /// 0 if it cannot be read.
    #[inline(always)]
    fn word(&self, address: u64) -> u64 {
        // Bytes would be cleared by a call of `memset`.
        let mut word = 0u64;
        self.read(address, word.as_mut_bytes());
        u64::from_le(word)
    }

    /// [`digest_words`] from the first, for the kernel side to have its code only once.
    #[inline(always)]
    fn digest(&self, words: &[u64; 32], end: u64) -> u64 {
        digest_words::<0>(words, end)
    }
}

const MAX_FRAMES: u32 = 900;
/// A step tries a slot or takes a frame.
pub const MAX_STEPS: u32 = 2048;
/// How many samples a walk may fill.
pub const MAX_PARTS: u32 = 128;
/// A part is sent once it has this much. What one step adds comes on top.
const FULL: usize = 2 << 10;
pub(super) const MAX_TEXT: usize = 512;
/// So much of a table of lines is copied.
pub const MAX_TABLE: usize = 8 << 10;
const LAST_ENTRY: usize = FULL + 2 * MAX_TEXT + MAX_TABLE + 256;
const CAPACITY: usize = LAST_ENTRY + size_of::<Entry>() + MAX_TABLE;
const KNOWN: usize = 2048;
const HINTS: usize = 32;

mod phase {
    pub const DONE: u32 = 0;
    pub const SEARCHING: u32 = 1;
    pub const WALKING: u32 = 2;
}

/// The start of an object in the target.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Object(pub [u64; 32]);

/// What earlier walks have found out about a process.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Hint {
    process: u64,
    slot: u64,
    pub code_type: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Walk {
    /// Not 0 while a program is using it.
    pub busy: u64,
    pub origin: Origin,
    pub interpreter: Interpreter,
    /// A code's parts are sent again once one of these has changed. The first is user space's.
    pub epoch: u32,
    pub failures: u32,
    phase: u32,
    frames: u32,
    parts: u32,
    len: u32,
    pub(super) hint: Hint,
    /// The next frame, and what else the language keeps between steps.
    pub(super) frame: u64,
    pub(super) outer: u64,
    pub(super) tag: u64,
    pub(super) nearby: Frames,
    pub(super) identities: Identities,
    pub(super) objects: [Object; 3],
    hints: [Hint; HINTS],
    /// A few bits of each id whose parts have been sent.
    known: [u32; KNOWN],
    padding: u32,
    prefix: [u8; 4],
    pub item: Interpreted,
    /// In words, since the BPF target would write an entry into bytes one at a time.
    entries: [u64; CAPACITY / 8],
}

const _: () = assert!(size_of::<Walk>() <= 32 << 10, "the most that a CPU's own map value holds");

#[inline(always)]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

impl Object {
    #[inline(always)]
    pub fn read(&mut self, memory: &impl Memory, address: u64, len: usize) -> bool {
        let len = at_most(len, size_of::<Self>());
        self.0.as_mut_bytes().get_mut(..len).is_some_and(|to| memory.read(address, to))
    }

    #[inline(always)]
    pub fn word(&self, offset: u16) -> u64 {
        self.0[usize::from(offset) / 8 % self.0.len()]
    }

    #[inline(always)]
    pub fn int(&self, offset: u16) -> u32 {
        (self.word(offset) >> (offset % 8 * 8)) as u32
    }

    #[inline(always)]
    pub fn byte(&self, offset: u16) -> u8 {
        self.int(offset) as u8
    }
}

/// A hash of the words from `FIRST` on that have a byte before `end`, as far as 192 bytes.
#[inline(always)]
pub fn digest_words<const FIRST: usize>(words: &[u64; 32], end: u64) -> u64 {
    let mut sum = end;
    for (index, word) in words.iter().enumerate().take(24).skip(FIRST) {
        if 8 * index as u64 >= end {
            break;
        }
        sum = mix(sum, *word);
    }
    sum
}

impl Walk {
    /// The origin, the interpreter and what the item says of the stack must have been set.
    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory) {
        let process = mix(self.origin.start_time, self.origin.program.stack_start) | 1;
        self.hint = self.hints[(process >> 8) as usize % HINTS];
        self.item.header.kind = kind::INTERPRETED;
        self.item.language = self.interpreter.language.into();
        self.item.version = self.interpreter.version.into();
        (self.frames, self.parts, self.len) = (0, 0, 0);
        self.nearby.clear();
        self.identities.clear();
        if self.hint.process != process {
            self.hint = Hint { process, ..Hint::new_zeroed() };
            self.phase = phase::SEARCHING;
        } else if self.enter(memory) {
            self.phase = phase::WALKING;
        } else {
            self.phase = phase::DONE;
        }
    }

    /// Returns whether to go on, before [`Self::seal`].
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory) -> bool {
        if self.phase == phase::SEARCHING {
            self.search(memory);
        } else if self.phase == phase::WALKING {
            self.frames += 1;
            let is_too_long = self.frames > MAX_FRAMES || self.parts + 1 >= MAX_PARTS;
            let stepped = match self.interpreter.language {
                _ if is_too_long => None,
                language::PYTHON => python::step(self, memory),
                language::RUBY => ruby::step(self, memory),
                _ => php::step(self, memory),
            };
            if stepped.is_none() {
                self.push(entry::CUT, 0, 0);
            }
            if stepped.is_none() || self.frame == 0 {
                self.phase = phase::DONE;
            }
        }
        self.phase != phase::DONE && (self.len as usize) < FULL
    }

    /// Ends a part, and returns whether it has anything.
    #[inline(always)]
    pub fn seal(&mut self) -> bool {
        self.prefix = PAYLOAD_PREFIX;
        self.item.header.size = (size_of::<Interpreted>() as u32 + self.len) as u16;
        self.parts += 1;
        core::mem::take(&mut self.len) != 0
    }

    /// The part that was sealed last.
    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        let start = core::mem::offset_of!(Self, prefix);
        let size = at_most(self.item.header.size.into(), size_of::<Interpreted>() + CAPACITY);
        self.as_bytes().get(start..start + PAYLOAD_PREFIX.len() + size).unwrap_or_default()
    }

    #[inline(always)]
    fn search(&mut self, memory: &impl Memory) {
        let slots = &self.interpreter.slots;
        let count = u64::from(slots.count) + u64::from(slots.table_count);
        if self.enter(memory) && self.confirm(memory) {
            self.hints[(self.hint.process >> 8) as usize % HINTS] = self.hint;
            self.phase = phase::WALKING;
            return;
        }
        self.len = 0;
        self.hint.slot += 1;
        if self.hint.slot >= count {
            self.phase = phase::DONE;
        }
    }

    /// Finds the thread's innermost frame, if it has one.
    #[inline(always)]
    fn enter(&mut self, memory: &impl Memory) -> bool {
        let (slots, slot) = (&self.interpreter.slots, self.hint.slot);
        let from_thread =
            |offset: i16| self.origin.thread_pointer.wrapping_add_signed(offset.into());
        let place = match slot.checked_sub(slots.count.into()) {
            _ if self.interpreter.language == language::PHP => php::root(self),
            Some(index) => memory.word(from_thread(slots.table)).wrapping_add(8 * index),
            None => from_thread(slots.first).wrapping_add(slot.wrapping_mul(slots.stride as u64)),
        };
        let state = memory.word(place);
        self.frame = match self.interpreter.language {
            _ if state == 0 => 0,
            language::PYTHON => python::enter(self, memory, state),
            language::RUBY => ruby::enter(self, memory, state),
            _ => state,
        };
        self.frame != 0
    }

    #[inline(always)]
    fn confirm(&mut self, memory: &impl Memory) -> bool {
        self.interpreter.language != language::PYTHON || python::learn_code_type(self, memory)
    }

    /// The start of a code's id.
    #[inline(always)]
    pub(super) fn seed(&self, address: u64) -> u64 {
        mix(self.hint.process, address)
    }

    /// Whether the code's parts must be sent. From now on they count as sent.
    #[inline(always)]
    pub(super) fn is_new(&mut self, id: u64) -> bool {
        let tag = ((id >> 32) as u32 ^ self.epoch.wrapping_add(self.failures)) | 1 << 31;
        core::mem::replace(&mut self.known[id as usize % KNOWN], tag) != tag
    }

    /// A part could not be read, as while another thread has its page copied. The next walk tries again.
    #[inline(always)]
    pub(super) fn forget(&mut self, id: u64) {
        self.known[id as usize % KNOWN] = 0;
    }

    #[inline(always)]
    pub(super) fn push(&mut self, kind: u8, number: u32, value: u64) {
        self.append(Entry { kind, width: 0, len: 0, number, value });
    }

    /// Adds `size` bytes at `address`, or the first `MAX` of them. Nothing, if they cannot be read.
    #[inline(always)]
    pub(super) fn push_bytes<const MAX: usize>(
        &mut self,
        memory: &impl Memory,
        entry: Entry,
        (address, size): (u64, u64),
    ) {
        let start = at_most(self.len as usize, LAST_ENTRY) + size_of::<Entry>();
        let len = at_most(size as usize, MAX);
        let room = self.entries.as_mut_bytes().get_mut(start..start + len);
        if room.is_some_and(|to| memory.read(address, to)) {
            self.append(Entry { len: len as u16, ..entry });
        } else if address != 0 {
            self.forget(entry.value);
        }
    }

    #[inline(always)]
    pub(super) fn push_text(&mut self, memory: &impl Memory, part: (u8, u64), text: Option<Text>) {
        if let Some(Text { address, size, width }) = text {
            let (kind, value) = part;
            let entry = Entry { kind, width, len: 0, number: size as u32, value };
            self.push_bytes::<MAX_TEXT>(memory, entry, (address, size));
        }
    }

    #[inline(always)]
    fn append(&mut self, entry: Entry) {
        let start = at_most(self.len as usize, LAST_ENTRY);
        if let Some(to) = self.entries.get_mut(start / 8..).and_then(<[u64]>::first_chunk_mut::<2>)
        {
            *to = zerocopy::transmute!(entry);
            self.len =
                (start + size_of::<Entry>() + usize::from(entry.len).next_multiple_of(8)) as u32;
        }
    }
}

/// Where a string's characters are.
#[derive(Clone, Copy)]
pub(super) struct Text {
    pub address: u64,
    pub size: u64,
    pub width: u8,
}

/// A hash of a text's size and of its last 192 bytes.
#[inline(always)]
pub(super) fn digest(scratch: &mut Object, memory: &impl Memory, text: Option<Text>) -> u64 {
    let Some(Text { address, size, .. }) = text else { return 0 };
    // The verifier forgets what passes through a map. Linux 6.12 would otherwise learn the text's size
    // from the length that is read, and check all that follows once for each.
    scratch.0[31] = size;
    let size = core::hint::black_box(&*scratch).0[31];
    let len = size.min(192);
    scratch.0[len as usize / 8 % 32] = 0;
    scratch.read(memory, address.wrapping_add(size - len), len as usize);
    mix(memory.digest(&scratch.0, len), size)
}
