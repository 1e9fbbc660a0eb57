//! Holds blocks between the thread that packs them and the one that shows them, oldest first.
//!
//! While the reader keeps up, a block stays as it is. Once many wait, other threads compress them, and
//! once many of those wait, they go to the spool. The writer waits only if memory is full nonetheless.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;

use super::block::{Block, Counts};
use super::spool::{Extent, Spool};

pub const MAX_BLOCK_BYTES: usize = 1 << 20;
/// What a block takes in memory besides its bytes.
const OVERHEAD: usize = 2 * size_of::<Entry>();
/// Higher levels are slower than a program that copies text.
const ZSTD_LEVEL: i32 = 1;

enum Content {
    Plain(Arc<Vec<u8>>),
    Compressed(Arc<Vec<u8>>),
    Spooled(Extent),
}

struct Entry {
    content: Content,
    /// Of the plain bytes.
    len: usize,
    counts: Counts,
    added: Instant,
}

/// Blocks have serial numbers, which go up from 0.
#[derive(Default)]
pub struct State {
    entries: VecDeque<Entry>,
    first: usize,
    next_to_compress: usize,
    next_to_spool: usize,
    plain_bytes: usize,
    compressed_bytes: usize,
    /// In bytes of memory.
    pub capacity: usize,
    /// Why the spool took no more, the last time that it was tried.
    pub spool_error: Option<String>,
    /// Until a block is taken, it is not tried again.
    is_spool_paused: bool,
    pub added: Counts,
    pub taken: Counts,
    /// The writer has added its last block.
    pub is_closed: bool,
    /// The blocks that have not been taken are only counted.
    pub is_abandoned: bool,
    /// The reader wants no more.
    pub is_over: bool,
}

#[derive(Default)]
pub struct Store {
    state: Mutex<State>,
    changed: Condvar,
}

pub enum Taken {
    Block(Bytes),
    /// All that was left has been abandoned.
    Rest(Counts),
    End,
}

impl State {
    pub fn memory(&self) -> usize {
        self.plain_bytes + self.compressed_bytes + OVERHEAD * self.entries.len()
    }

    /// How long the oldest block has waited.
    pub fn delay(&self) -> Duration {
        self.entries.front().map_or(Duration::ZERO, |entry| entry.added.elapsed())
    }

    pub fn needs_compression(&self) -> bool {
        self.plain_bytes > self.capacity / 6
    }

    pub fn is_full(&self) -> bool {
        self.memory() >= self.capacity && !self.entries.is_empty()
    }

    fn get(&self, serial: usize) -> Option<&Content> {
        Some(&self.entries.get(serial.checked_sub(self.first)?)?.content)
    }

    fn weigh(&mut self, content: &Content, change: fn(usize, usize) -> usize) {
        match content {
            Content::Plain(bytes) => self.plain_bytes = change(self.plain_bytes, bytes.len()),
            Content::Compressed(bytes) => {
                self.compressed_bytes = change(self.compressed_bytes, bytes.len());
            }
            Content::Spooled(_) => {}
        }
    }

    /// Does nothing if the block has been taken meanwhile.
    fn replace(&mut self, serial: usize, content: Content) {
        if self.get(serial).is_some() {
            self.weigh(&content, usize::saturating_add);
            let old = std::mem::replace(&mut self.entries[serial - self.first].content, content);
            self.weigh(&old, usize::saturating_sub);
        }
    }

    /// The short blocks of quiet rounds are joined, or they would be too many and compress badly.
    fn push(&mut self, Block { bytes, counts }: Block) {
        let is_last_untouched = self.next_to_compress < self.first + self.entries.len();
        self.plain_bytes += bytes.len();
        if let Some(last) = self.entries.back_mut()
            && is_last_untouched
            && last.len + bytes.len() <= MAX_BLOCK_BYTES / 4
            && let Content::Plain(earlier) = &mut last.content
        {
            Arc::make_mut(earlier).extend_from_slice(&bytes);
            last.len += bytes.len();
            last.counts += counts;
        } else {
            let len = bytes.len();
            let content = Content::Plain(bytes.into());
            self.entries.push_back(Entry { content, len, counts, added: Instant::now() });
        }
    }

    fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        self.weigh(&entry.content, usize::saturating_sub);
        self.taken += entry.counts;
        self.first += 1;
        self.next_to_compress = self.next_to_compress.max(self.first);
        self.next_to_spool = self.next_to_spool.max(self.first);
        self.is_spool_paused = false;
        Some(entry)
    }

    fn to_compress(&self) -> Option<Arc<Vec<u8>>> {
        match self.get(self.next_to_compress)? {
            Content::Plain(bytes) if self.needs_compression() => Some(bytes.clone()),
            _ => None,
        }
    }

    fn to_spool(&self) -> Option<Arc<Vec<u8>>> {
        let is_due = self.compressed_bytes > self.capacity / 4 && !self.is_spool_paused;
        match self.get(self.next_to_spool)? {
            Content::Compressed(bytes) if is_due => Some(bytes.clone()),
            _ => None,
        }
    }
}

impl Store {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn when(&self, holds: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.changed.wait_while(self.lock(), |state| !holds(state));
        state.unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the reader is done, as soon as it is and at the latest after `time`.
    pub fn wait_until_over(&self, time: Duration) -> bool {
        let waited = self.changed.wait_timeout_while(self.lock(), time, |state| !state.is_over);
        waited.unwrap_or_else(PoisonError::into_inner).0.is_over
    }

    /// Waits while memory is full.
    pub fn add(&self, block: Block) {
        let mut state = self.when(|it| !it.is_full() || it.is_abandoned || it.is_over);
        state.added += block.counts;
        if !state.is_abandoned && !state.is_over {
            state.push(block);
        }
        drop(state);
        self.changed.notify_all();
    }

    pub fn take(&self) -> Result<Taken> {
        let mut state = self.when(|it| it.is_closed || !(it.is_abandoned || it.entries.is_empty()));
        if state.is_abandoned {
            let calls = state.added.calls - state.taken.calls;
            let others = state.added.others - state.taken.others;
            return Ok(Taken::Rest(Counts { calls, others }));
        }
        let Some(Entry { content, len, .. }) = state.pop() else { return Ok(Taken::End) };
        drop(state);
        self.changed.notify_all();
        let bytes = match content {
            Content::Plain(bytes) => Ok(Arc::unwrap_or_clone(bytes)),
            Content::Compressed(bytes) => zstd::bulk::decompress(&bytes, len),
            Content::Spooled(extent) => {
                extent.read().and_then(|bytes| zstd::bulk::decompress(&bytes, len))
            }
        };
        let bytes = bytes.context("cannot read the spool back: set TMPDIR to another disk")?;
        Ok(Taken::Block(bytes.into()))
    }

    /// The work of a thread, of which there may be several.
    pub fn compress_blocks(&self) -> std::io::Result<()> {
        let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
        let mut compressed = Vec::new();
        loop {
            let mut state = self.when(|it| it.is_over || it.to_compress().is_some());
            let Some(bytes) = state.to_compress().filter(|_| !state.is_over) else { return Ok(()) };
            let serial = state.next_to_compress;
            state.next_to_compress += 1;
            drop(state);
            compressed.clear();
            compressed.reserve(zstd::compress_bound(bytes.len()));
            compressor.compress_to_buffer(&bytes, &mut compressed)?;
            let content = Content::Compressed(compressed.clone().into());
            self.change(|state| state.replace(serial, content));
        }
    }

    /// The work of one thread.
    pub fn spool_blocks(&self, mut spool: Spool) {
        loop {
            let state = self.when(|it| it.is_over || it.to_spool().is_some());
            let Some(bytes) = state.to_spool().filter(|_| !state.is_over) else { return };
            let serial = state.next_to_spool;
            drop(state);
            let written = spool.write(&bytes);
            self.change(|state| match written {
                Ok(extent) => {
                    state.replace(serial, Content::Spooled(extent));
                    state.next_to_spool = state.next_to_spool.max(serial + 1);
                    state.spool_error = None;
                }
                Err(error) => {
                    state.spool_error = Some(format!("{error:#}"));
                    state.is_spool_paused = true;
                }
            });
        }
    }
}
