//! The mapped files of all processes, each known once, and what has been read from them.
//!
//! A file is read when a frame first lies in it. What was read is dropped, least recently used
//! first, to stay within a budget, and is read again if need be.
//!
//! A container's files go with its last process, which may well be before its stacks are made. So
//! while there is room, those are read as soon as they are mapped.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::elf::Elf;
use super::image::Image;
use super::interner::{CodeId, Place};
use super::locate::{Locator, MappedFile, Version};
use super::rule::{Machine, Rule};
use super::walk::Pc;
use super::{Frame, Identity, Lineage, Options, prologue};
use crate::base::ids::Pid;

pub const VDSO: &[u8] = b"[vdso]";

const IMAGE_BUDGET: usize = 96 << 20;
const IMAGE_BUDGET_WITH_LINES: usize = 1 << 30;
/// What an image is charged at least, which bounds their number.
const MIN_IMAGE_WEIGHT: usize = 64 << 10;
const MAX_UNMAPPED_MODULES: usize = 4096;
const MAX_RULES: usize = 50_000;
const MAX_FRAMES: usize = 25_000;

pub struct Module {
    pub id: CodeId,
    file: MappedFile,
    /// That of the file when it was first read.
    version: Cell<Option<Version>>,
    /// It was looked for in vain. The next process to map it may lead to it.
    is_missing: Cell<bool>,
}

struct Loaded {
    /// `None` if the file cannot be had.
    image: Option<Image>,
    weight: usize,
    last_use: u64,
}

pub struct Catalog {
    pub locator: Locator,
    source_lines: bool,
    vdso: Vec<u8>,
    modules: FxHashMap<MappedFile, Rc<Module>>,
    sweep_at: usize,
    images: FxHashMap<CodeId, Loaded>,
    uses: u64,
    rules: FxHashMap<Place, (Rule, Option<Machine>)>,
    frames: FxHashMap<Place, Vec<Frame>>,
}

impl Catalog {
    pub fn new(options: Options) -> Self {
        Self {
            locator: Locator {
                symfs: options.symfs,
                debuginfod: None,
                lineage: options.is_live.then(Lineage::default),
            },
            source_lines: options.source_lines,
            vdso: Vec::new(),
            modules: FxHashMap::default(),
            sweep_at: MAX_UNMAPPED_MODULES,
            images: FxHashMap::default(),
            uses: 0,
            rules: FxHashMap::default(),
            frames: FxHashMap::default(),
        }
    }

    pub fn set_vdso(&mut self, image: &[u8]) {
        self.vdso = image.to_vec();
    }

    pub fn module(&mut self, path: &[u8], identity: Identity<'_>, pid: Pid) -> Rc<Module> {
        let file = MappedFile::new(path, identity);
        if let Some(module) = self.modules.get(&file)
            && !(module.is_missing.get() && self.locator.lineage.is_some())
            && module
                .version
                .get()
                .is_none_or(|read| self.locator.version(&file, pid) == Some(read))
        {
            return module.clone();
        }
        if self.modules.len() >= self.sweep_at {
            self.modules.retain(|_, module| Rc::strong_count(module) > 1);
            self.sweep_at = self.modules.len() + MAX_UNMAPPED_MODULES;
        }
        let (version, is_missing) = Default::default();
        let module = Rc::new(Module { id: CodeId::new(), file: file.clone(), version, is_missing });
        self.modules.insert(file, module.clone());
        // No download is started for a file that no frame may ever lie in.
        if self.locator.debuginfod.is_none()
            && self.weight() < self.budget() / 2
            && self.locator.is_only_in_process(&module.file)
        {
            // A failure is not remembered, or processes that come and go would use up the room.
            if self.image(&module, pid).is_none() {
                self.images.remove(&module.id);
            }
        }
        module
    }

    pub fn rule(&mut self, module: &Module, offset: Pc, pid: Pid) -> (Rule, Option<Machine>) {
        let place = Place { code: module.id, pc: offset };
        if let Some(&known) = self.rules.get(&place) {
            return known;
        }
        let mut found = match self.image(module, pid) {
            Some(image) => (image.rule(offset), Some(image.machine)),
            None => (Rule::NoFile, None),
        };
        if found.0 == Rule::Missing && self.has_frame_pointer(module, offset, pid) == Some(false) {
            found.0 = Rule::Frameless;
        }
        if self.rules.len() >= MAX_RULES {
            self.rules.clear();
        }
        self.rules.insert(place, found);
        found
    }

    /// Whether the function has set it on its way to `offset`, if its start and its code are known.
    fn has_frame_pointer(&mut self, module: &Module, offset: Pc, pid: Pid) -> Option<bool> {
        let start = self.image(module, pid)?.function_start(offset.within())?;
        let mut elf = self.open(module, pid)?;
        let code = elf.read_at(start, (offset.address - start).min(prologue::MAX_SEARCHED))?;
        Some(prologue::sets_frame_pointer(&code, elf.machine))
    }

    pub fn frames(&mut self, module: &Module, offset: Pc, pid: Pid) -> &[Frame] {
        let place = Place { code: module.id, pc: offset };
        if !self.frames.contains_key(&place) {
            let path = &module.file.path;
            let frames = match self.image(module, pid) {
                Some(image) => image.frames(path, offset),
                None => vec![Frame::unnamed(path.clone(), offset.address)],
            };
            if self.frames.len() >= MAX_FRAMES {
                self.frames.clear();
            }
            self.frames.insert(place, frames);
        }
        &self.frames[&place]
    }

    fn image(&mut self, module: &Module, pid: Pid) -> Option<&Image> {
        if !self.images.contains_key(&module.id) {
            let image = self.load(module, pid);
            module.is_missing.set(image.is_none());
            let weight = image.as_ref().map_or(0, Image::weight).max(MIN_IMAGE_WEIGHT);
            self.make_room(weight);
            self.images.insert(module.id, Loaded { image, weight, last_use: 0 });
        }
        self.uses += 1;
        let loaded = self.images.get_mut(&module.id)?;
        loaded.last_use = self.uses;
        loaded.image.as_ref()
    }

    fn load(&mut self, module: &Module, pid: Pid) -> Option<Image> {
        let elf = self.open(module, pid)?;
        Some(Image::load(elf, (&module.file, pid), &mut self.locator, self.source_lines))
    }

    pub fn open(&self, module: &Module, pid: Pid) -> Option<Elf> {
        if *module.file.path == *VDSO {
            return Elf::from_bytes(self.vdso.clone());
        }
        let version = self.locator.version(&module.file, pid);
        if module.version.get().is_some_and(|read| version != Some(read)) {
            return None;
        }
        module.version.set(version);
        self.locator.mapped_file(&module.file, pid)
    }

    fn budget(&self) -> usize {
        if self.source_lines { IMAGE_BUDGET_WITH_LINES } else { IMAGE_BUDGET }
    }

    fn weight(&self) -> usize {
        self.images.values().map(|loaded| loaded.weight).sum()
    }

    fn make_room(&mut self, needed: usize) {
        let mut total = needed + self.weight();
        while total > self.budget()
            && let Some((&id, oldest)) = self.images.iter().min_by_key(|(_, image)| image.last_use)
        {
            total -= oldest.weight;
            self.images.remove(&id);
        }
    }
}
