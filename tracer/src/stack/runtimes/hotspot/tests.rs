//! What a live JVM cannot be made to do at the right moment.

use super::fabricated::Jvm;
use super::open;
use crate::base::ids::Time;
use crate::stack::runtimes::{Reader, Unsupported};

const WHOLE: [&str; 4] = [
    "Cart.add Cart.java:7",
    "Cart.fill Cart.java:9",
    "shop.Shop.serve Shop.java:9",
    "StubRoutines",
];

/// Of the next stack.
fn names(jvm: &mut Jvm, reader: &mut dyn Reader) -> Vec<String> {
    let locations = jvm.process.annotations(reader).unwrap().locations;
    jvm.process.let_time_pass();
    let names = locations.iter().flat_map(|location| &location.lines).map(|line| {
        let file = line.file.as_ref().map_or(String::new(), |file| format!(" {file}"));
        let number = line.line.map_or(String::new(), |number| format!(":{number}"));
        format!("{}{file}{number}", line.function.as_ref().unwrap())
    });
    names.collect()
}

/// With a reader that has named its stack once.
fn seen() -> (Jvm, Box<dyn Reader>) {
    let mut jvm = Jvm::new();
    let mut reader = open(&jvm.process.image());
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE);
    (jvm, reader)
}

#[test]
fn what_was_read_after_a_stack_was_taken_is_not_read_again() {
    let (jvm, mut reader) = seen();
    jvm.process.annotations(&mut *reader).unwrap();
    jvm.process.reads.set(0);
    assert_eq!(jvm.process.annotations(&mut *reader).unwrap().locations.len(), 3);
    assert_eq!(jvm.process.reads.get(), 0);
}

#[test]
fn a_frame_that_awaits_deoptimisation_keeps_its_lines() {
    let (mut jvm, mut reader) = seen();
    jvm.deoptimise();
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE);
}

#[test]
fn a_frame_that_deoptimisation_has_not_filled_in_has_no_name() {
    let (mut jvm, mut reader) = seen();
    jvm.push_skeleton();
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE[3..]);
}

#[test]
fn code_that_was_freed_has_no_name() {
    let (mut jvm, mut reader) = seen();
    jvm.free_compiled();
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE[2..]);
}

#[test]
fn code_in_the_place_of_other_code_names_only_later_stacks() {
    let (mut jvm, mut reader) = seen();
    jvm.sweep();
    jvm.compile(2, "Till", 32);
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE[2..]);
    assert_eq!(names(&mut jvm, &mut *reader)[0], "Till.add Till.java:7");
}

#[test]
fn code_that_makes_no_call_at_a_return_address_has_no_name() {
    let mut jvm = Jvm::new();
    jvm.compile(2, "Till", 40);
    let mut reader = open(&jvm.process.image());
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE[2..]);
}

#[test]
fn a_method_in_the_place_of_an_unloaded_one_gives_no_name() {
    let (mut jvm, mut reader) = seen();
    jvm.unload();
    for _ in 0..2 {
        let names = names(&mut jvm, &mut *reader);
        assert!(!names.iter().any(|it| it.contains("Other") || it.contains("Shop")), "{names:?}");
    }
}

#[test]
fn a_class_that_is_back_in_its_place_names_only_later_stacks() {
    let (mut jvm, mut reader) = seen();
    // Twice without a serial number.
    for serial in [7, 0, 0] {
        jvm.reload(serial);
        assert_eq!(names(&mut jvm, &mut *reader), WHOLE[3..]);
        assert_eq!(names(&mut jvm, &mut *reader), WHOLE);
    }
}

#[test]
fn what_was_known_before_a_collection_keeps_its_name() {
    let (mut jvm, mut reader) = seen();
    jvm.collect();
    assert_eq!(names(&mut jvm, &mut *reader), WHOLE);
}

/// The names of two stacks, from a reader that first meets the JVM after a change.
fn first_met(change: impl FnOnce(&mut Jvm, &mut dyn Reader)) -> [Vec<String>; 2] {
    let mut jvm = Jvm::new();
    let mut reader = open(&jvm.process.image());
    change(&mut jvm, &mut *reader);
    [(); 2].map(|()| names(&mut jvm, &mut *reader))
}

#[test]
fn a_method_that_is_first_met_after_an_unloading_names_only_later_stacks() {
    assert_eq!(first_met(|jvm, _| jvm.collect()), [&WHOLE[3..], &WHOLE]);
    assert_eq!(first_met(|jvm, _| jvm.collect_without_unloading()), [WHOLE; 2]);
}

#[test]
fn code_that_is_first_met_after_a_sweep_names_only_later_stacks() {
    assert_eq!(first_met(|jvm, _| jvm.sweep()), [&WHOLE[2..], &WHOLE]);
}

#[test]
fn a_sweeper_that_is_at_work_or_in_a_short_sleep_is_no_witness() {
    for deadline in [None, Some(Time(1_000_000))] {
        assert_eq!(first_met(|jvm, _| jvm.process.deadline = deadline), [&WHOLE[2..], &WHOLE]);
    }
}

#[test]
fn without_counters_a_collection_must_have_been_seen_before_the_stack() {
    assert_eq!(first_met(|jvm, _| jvm.keep_no_counters()), [WHOLE; 2]);
    let collect = |jvm: &mut Jvm, _: &mut dyn Reader| {
        jvm.keep_no_counters();
        jvm.collect();
    };
    assert_eq!(first_met(collect), [&WHOLE[3..], &WHOLE]);
    let watch = |jvm: &mut Jvm, reader: &mut dyn Reader| {
        collect(jvm, reader);
        reader.watch(&jvm.process);
        jvm.process.let_time_pass();
    };
    assert_eq!(first_met(watch), [WHOLE; 2]);
}

#[test]
fn a_tick_in_compiled_code_names_its_method_and_no_line() {
    let (mut jvm, mut reader) = seen();
    jvm.interrupt();
    assert_eq!(names(&mut jvm, &mut *reader)[..3], ["Cart.fill Cart.java", WHOLE[2], WHOLE[3]]);
}

#[test]
fn an_untested_version_is_refused_once_it_has_started() {
    let mut jvm = Jvm::new();
    let mut reader = open(&jvm.process.image());
    jvm.process.put(jvm.version, &[26, 0]);
    assert_eq!(names(&mut jvm, &mut *reader), [""; 0]);
    jvm.process.put(jvm.version, &[26, 1]);
    assert_eq!(jvm.process.annotations(&mut *reader).err(), Some(Unsupported("Java 26".into())));
}
