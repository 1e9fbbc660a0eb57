//! The memory of a small JVM 17 that is made up, with a stack of it, for tests and the fuzzer.

use crate::stack::runtimes::fabricated::{BASE, EPOCH_MILLISECONDS, Process};

/// The variables that the library exports, which are the first words of the memory.
pub const EXPORTS: &[&str] = &[
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryTypeStringOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];
/// Each structure has a word for each field, in this order, after so many other words.
const STRUCTURES: &[(&str, u64, &str)] = &[
    ("GrowableArrayBase", 0, "_len"),
    ("GrowableArray<int>", 1, "_data"),
    ("VirtualSpace", 0, "_low_boundary _high_boundary"),
    ("CodeHeap", 0, "_memory _end _segmap _log2_segment_size"),
    ("HeapBlock", 1, ""),
    ("HeapBlock::Header", 0, "_used"),
    ("CodeBlob", 0, "_name _size _frame_size _code_begin _code_end"),
    (
        "nmethod",
        5,
        "_method _compile_id _state _verified_entry_point _stub_offset _deopt_handler_begin \
         _deopt_mh_handler_begin _orig_pc_offset _metadata_offset _scopes_data_begin \
         _scopes_pcs_offset _dependencies_offset",
    ),
    ("PcDesc", 0, "_pc_offset _scope_decode_offset"),
    ("Method", 0, "_constMethod"),
    ("ConstMethod", 0, "_constants _constMethod_size _flags _code_size _name_index"),
    ("ConstantPool", 0, "_cache _pool_holder _source_file_name_index"),
    ("PerfDataPrologue", 0, "entry_offset"),
    ("PerfDataEntry", 0, "entry_length name_offset data_offset"),
    ("CollectedHeap", 0, "_total_collections"),
    ("Klass", 0, "_name _access_flags"),
    ("Symbol", 0, "_length _body"),
];
const SEGMENT_BITS: u64 = 6;
const BLOCK_SIZE: u64 = 320;
/// In a blob, after the header.
const CODE: u64 = 144;
const CODE_SIZE: u64 = 64;
/// In the code: the end of its one call, and its handler for deoptimisation.
const CALL: u64 = 32;
const DEOPT_HANDLER: u64 = 60;

/// `Cart.add` is inlined into `Cart.fill`, which the interpreted `Shop.serve` has called.
pub struct Jvm {
    pub process: Process,
    /// The addresses of what tests change.
    pub version: u64,
    collections: u64,
    unloaded: u64,
    interpreted: u64,
    compiled_return: u64,
    heap: u64,
}

pub fn seeds() -> Vec<Process> {
    let changes: [fn(&mut Jvm); _] =
        [Jvm::deoptimise, Jvm::interrupt, Jvm::free_compiled, Jvm::unload];
    let seed = |change: fn(&mut Jvm)| {
        let mut jvm = Jvm::new();
        change(&mut jvm);
        jvm.process
    };
    changes.map(seed).into()
}

impl Jvm {
    pub fn new() -> Self {
        let mut process = Process::new(EXPORTS);
        let heap = process.add(&[0; 3 * BLOCK_SIZE as usize]);
        let code = |block| heap + block * BLOCK_SIZE + 8 + CODE;
        let segments = process.add(&[0, 1, 2, 3, 4].repeat(3));
        let code_heap = process.words(&[heap, heap + 3 * BLOCK_SIZE, segments, SEGMENT_BITS]);
        let heaps = process.words(&[code_heap]);
        let heaps = process.words(&[1, heaps]);
        let collections = process.words(&[0]);
        let counters = process.words(&[8, 64, 32, 24, EPOCH_MILLISECONDS - 1]);
        process.text("sun.rt.createVmBeginTime");
        let unloaded = process.words(&[64, 32, 24, 0]) + 24;
        process.text("java.cls.unloadedClasses");
        process.words(&[72, 32, 24, 0]);
        process.text("sun.gc.collector.1.lastEntryTime");
        process.words(&[64, 32, 24, 0]);
        process.text("sun.gc.collector.1.lastExitTime");
        let statics =
            process.words(&[17, code(0) + CALL, heaps, counters, counters + 272, collections]);
        add_tables(&mut process, statics);
        let compiled_return = code(2) + CALL;
        let mut jvm = Self {
            process,
            version: statics,
            collections,
            unloaded,
            interpreted: 0,
            compiled_return,
            heap,
        };
        jvm.put_blob(0, "StubRoutines", &[]);
        jvm.put_blob(1, "Interpreter", &[]);
        jvm.compile(1, "Cart", CALL);
        let (method, bytecodes) = jvm.method("shop/Shop", "serve");
        jvm.interpreted = method;

        let sp = jvm.process.words(&[0; 20]);
        let (fp, entry_fp) = (sp + 8 * 15, sp + 8 * 18);
        let callee = [fp, compiled_return];
        let compiled = [compiled_return, 0, fp, code(1) + CALL];
        let interpreted = [0, bytecodes + 5, 0, BASE, 0, 0, method, sp + 48, fp + 16];
        let links = [entry_fp, code(0) + CALL];
        jvm.process.put(sp, &[&callee[..], &compiled, &interpreted, &links].concat());
        jvm.process.set_registers(1, sp, fp);
        jvm
    }

    /// Puts a compilation of a class's `fill` in the last blob, with a call that ends at `call`.
    pub fn compile(&mut self, id: u64, class: &str, call: u64) {
        let start = self.heap + 2 * BLOCK_SIZE + 8;
        let ((fill, _), (add, _)) = (self.method(class, "fill"), self.method(class, "add"));
        let (code, data) = (start + CODE, CODE + CODE_SIZE);
        let scopes = self.process.add(&[0xff, 0, 1, 6, 1, 2, 1]);
        let handler = code + DEOPT_HANDLER;
        let pc_descs = data + 16;
        let fields =
            [fill, id, 0, code, data - 8, handler, 0, 0, data, scopes, pc_descs, pc_descs + 16];
        self.put_blob(2, "nmethod", &fields);
        self.process.put(start + data, &[fill, add, call, 4]);
    }

    /// A full collection unloads some class after the stack was taken, as it is read.
    pub fn collect(&mut self) {
        self.process.put(self.unloaded, &[self.process.delay.end.0]);
        self.collect_without_unloading();
    }

    /// Likewise, the sweeper ends a sweep.
    #[cfg(test)]
    pub fn sweep(&mut self) {
        let sleep = super::sweeper::SLEEP.as_nanos() as u64;
        self.process.deadline = Some(crate::base::ids::Time(self.process.delay.end.0 + sleep));
    }

    #[cfg(test)]
    pub fn keep_no_counters(&mut self) {
        self.process.put(self.version + 24, &[0, 0]);
    }

    pub fn collect_without_unloading(&mut self) {
        for counter in [self.version - 112, self.version - 40, self.collections] {
            self.process.put(counter, &[self.process.delay.end.0]);
        }
    }

    /// Another class's method is where the interpreted one was.
    pub fn unload(&mut self) {
        let (_, bytecodes) = self.method("Other", "run");
        self.process.put(self.interpreted, &[bytecodes - 40]);
        self.collect();
    }

    /// The interpreted method's class has been loaded again, to the very same places.
    #[cfg(test)]
    pub fn reload(&mut self, serial: u64) {
        let memory: &dyn crate::stack::runtimes::Memory = &self.process;
        let follow = |address| memory.get::<u64>(address).unwrap();
        let class = follow(follow(follow(self.interpreted)) + 8);
        self.process.put(class + 16, &[serial << 16]);
        self.collect();
    }

    pub fn free_compiled(&mut self) {
        self.process.put(self.heap + 2 * BLOCK_SIZE, &[0]);
    }

    /// The thread is in the compiled method itself, not in its call.
    pub fn interrupt(&mut self) {
        let sp = self.process.snapshot().registers.sp + 16;
        self.process.set_registers(self.compiled_return - 3, sp, 0);
    }

    pub fn deoptimise(&mut self) {
        let slot = self.process.snapshot().registers.sp + 8;
        self.process.put(slot, &[self.compiled_return - CALL + DEOPT_HANDLER]);
    }

    /// The interpreted frame is as deoptimisation pushes one, on the words of an earlier frame.
    #[cfg(test)]
    pub fn push_skeleton(&mut self) {
        let last_sp = self.process.snapshot().registers.fp - 16;
        self.process.put(last_sp, &[0]);
    }

    /// With the address of its bytecodes. Those from 0 are of line 7, and those from 4 of line 9.
    fn method(&mut self, class: &str, name: &str) -> (u64, u64) {
        let file = format!("{}.java", class.rsplit('/').next().unwrap_or(class));
        let [class, name, file] = [class, name, &file].map(|text| {
            self.process.add(&[&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat())
        });
        let class = self.process.words(&[class, 0, class << 16]);
        let pool = self.process.words(&[BASE, class, 2, 0, name, file]);
        let const_method = self.process.words(&[pool, 7, 1, 8, 1]);
        let bytecodes = self.process.add(&[0, 0, 0, 0, 0, 0, 0, 0, 7, 4 << 3 | 2, 0]);
        (self.process.words(&[const_method]), bytecodes)
    }

    fn put_blob(&mut self, block: u64, name: &str, rest: &[u64]) {
        let (block, name) = (self.heap + block * BLOCK_SIZE, self.process.text(name));
        let code = block + 8 + CODE;
        let header = [1, name, BLOCK_SIZE - 8, if rest.is_empty() { 0 } else { 4 }];
        self.process.put(block, &[&header[..], &[code, code + CODE_SIZE], rest].concat());
    }
}

fn add_tables(process: &mut Process, statics: u64) {
    let (mut members, mut types) = (Vec::new(), Vec::new());
    let word = process.text("address");
    for &(name, first, fields) in STRUCTURES {
        let (name, mut offset) = (process.text(name), 8 * first);
        for field in fields.split_whitespace() {
            members.extend([name, process.text(field), word, 0, offset]);
            offset += 8;
        }
        types.extend([name, offset]);
    }
    let names = [
        super::layout::VERSION,
        super::layout::CALL_STUB_RETURN,
        "CodeCache::_heaps",
        "PerfMemory::_start",
        "PerfMemory::_top",
        "Universe::_collectedHeap",
    ];
    for (name, address) in names.into_iter().zip((statics..).step_by(8)) {
        let (owner, field) = name.split_once("::").unwrap_or_default();
        members.extend([process.text(owner), process.text(field), word, 1, address]);
    }
    let [members, types] =
        [members, types].map(|rows| process.words(&[&rows[..], &[0; 5]].concat()));
    process.put(BASE, &[members, 40, 0, 8, 16, 24, 32, 32, types, 16, 0, 8]);
}
