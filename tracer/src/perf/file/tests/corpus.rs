//! Files that other tools wrote. `TRACER_PERF_CORPUS` names a folder of them, whose `expected.json`
//! says what each one holds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::read_all;
use crate::output::dump;
use crate::perf::file::Reader;
use crate::perf::{Record, Streams};

/// The figures of `expected.json`, taken from the lines of `--dump`.
fn figures(records: &[Record], streams: &Streams) -> Value {
    let mut tallies = BTreeMap::<&str, BTreeMap<String, u64>>::new();
    let mut per_event = BTreeMap::<u64, u64>::new();
    let (mut branch_entries, mut branch_sum) = (0, 0u64);
    for record in records {
        let mut line = Vec::new();
        dump::write(record, streams, &mut line);
        let line: Value = serde_json::from_slice(&line).unwrap();
        for (tally, key) in
            [("records", "record"), ("aux_flags", "aux_flags"), ("regs_abi", "regs_abi")]
        {
            if let Some(value) = line.get(key) {
                let value = value.to_string().replace('"', "");
                *tallies.entry(tally).or_default().entry(value).or_default() += 1;
            }
        }
        if line["record"] == "SAMPLE" {
            // perf counts a sample once for each event whose value it carries.
            let event_of =
                |value: &Value| streams.with_id(value["id"].as_u64().unwrap()).unwrap().0.into();
            let events = match line["values"].as_array() {
                Some(values) => values.iter().map(event_of).collect(),
                None => vec![line["event"].as_u64().unwrap()],
            };
            events.into_iter().for_each(|event| *per_event.entry(event).or_default() += 1);
        }
        for branch in line["branches"].as_array().into_iter().flatten() {
            let address =
                |key| u64::from_str_radix(&branch[key].as_str().unwrap()[2..], 16).unwrap();
            branch_entries += 1;
            branch_sum = branch_sum.wrapping_add(address("from")).wrapping_add(address("to"));
        }
    }
    let mut per_event = Vec::from_iter(per_event.into_values());
    per_event.sort_unstable();
    let mut figures = json!(tallies);
    figures["samples_per_event"] = json!(per_event);
    figures["branch_entries"] = json!(branch_entries);
    figures["branch_from_plus_to_mod_2_64"] = json!(format!("{branch_sum:#x}"));
    figures
}

#[test]
fn files_of_other_tools_hold_what_is_expected() {
    let Some(folder) = std::env::var_os("TRACER_PERF_CORPUS").map(PathBuf::from) else {
        eprintln!("TRACER_PERF_CORPUS is not set: no files of other tools were read");
        return;
    };
    let files: Map<String, Value> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert!(!files.is_empty());
    for (name, expected) in files {
        let open = || File::open(folder.join(&name)).unwrap();
        let mut reader = Reader::new(open()).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (records, error) = read_all(&mut reader);
        assert!(error.is_none(), "{name}: {error:?}");
        assert_eq!(reader.out_of_order(), 0, "{name}");
        assert!(
            records.iter().filter_map(Record::time).filter(|time| time.0 != 0).is_sorted(),
            "{name}"
        );

        let found = figures(&records, reader.streams());
        for (key, value) in expected.as_object().unwrap() {
            if !["holds", "repository", "path", "commit", "licence"].contains(&key.as_str()) {
                assert_eq!(&found[key], value, "{name}: {key}");
            }
        }
        if expected.get("records").is_none() {
            assert!(found["records"]["SAMPLE"].as_u64() > Some(0), "{name} has no samples");
        }

        let mut piped = Reader::forward(open()).unwrap();
        let (piped_records, error) = read_all(&mut piped);
        assert!(error.is_none(), "{name}, piped: {error:?}");
        assert!(
            piped_records.iter().map(Record::bytes).eq(records.iter().map(Record::bytes)),
            "{name}"
        );
        assert_eq!(piped.features(), reader.features(), "{name}");
    }
}
