use bytes::Bytes;

use super::Layout;
use crate::base::ids::{Pid, Tid, Time};
use crate::format::perf::sample::Origin;
use crate::format::perf::{Attr, AttrFlags, Error, SampleType as S, Streams};

/// The events have the ids 10, 11 and so on.
fn events(types: &[S]) -> Streams {
    let mut streams = Streams::default();
    for (&sample_type, id) in types.iter().zip(10..) {
        streams.add(Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::default() }, [id]);
    }
    streams
}

fn sample(words: &[u64]) -> Bytes {
    Layout::default().words(words).record(9, 0)
}

fn lost(trailer: &[u64]) -> Bytes {
    Layout::default().words(&[10, 1]).words(trailer).record(2, 0)
}

fn route(streams: &Streams, records: &[Bytes]) -> Vec<Result<u32, Error>> {
    streams.records(records.concat().into()).map(|record| Ok(record?.stream().0)).collect()
}

#[test]
fn side_band_records_are_routed_by_their_last_word() {
    let streams = events(&[S::IDENTIFIER | S::TIME, S::TRAILER | S::RAW]);
    let full = Layout::default()
        .words(&[10, 1])
        .pair(1, 2)
        .words(&[3, 11, 4])
        .pair(5, 0)
        .words(&[11])
        .record(2, 0);
    assert_eq!(route(&streams, &[lost(&[7, 10]), full.clone()]), [Ok(0), Ok(1)]);
    let record = streams.records(full).next().unwrap().unwrap();
    let (pid, tid, time) = (Some(Pid(1)), Some(Tid(2)), Some(Time(3)));
    let expected = Origin { pid, tid, time, id: Some(11), stream_id: Some(4), cpu: Some(5) };
    assert_eq!(record.trailer(&streams), Ok(expected));
    assert_eq!((record.pid(), record.time()), (pid, time));
}

#[test]
fn id_in_the_same_place_tells_different_types_apart() {
    let streams = events(&[S::IP | S::ID | S::CPU, S::TIME | S::ID | S::STREAM_ID | S::PERIOD]);
    let records = [sample(&[1, 11, 0, 0]), sample(&[1, 10, 0]), lost(&[5, 11, 0]), lost(&[10, 0])];
    assert_eq!(route(&streams, &records), [Ok(1), Ok(0), Ok(1), Ok(0)]);
}

#[test]
fn events_that_cannot_be_told_apart_are_named() {
    for types in [[S::IP | S::ID, S::IP | S::ID, S::ID], [S::IDENTIFIER, S::IDENTIFIER, S::IP]] {
        let mut streams = events(&types);
        streams.set_name(streams.iter().last().unwrap(), "cycles".into());
        let (first, second) = ("event 0 (type 0, config 0x0)".into(), "event 2 (cycles)".into());
        assert_eq!(
            route(&streams, &[sample(&[10, 10])]),
            [Err(Error::Ambiguous { first, second })]
        );
    }
}

#[test]
fn like_events_without_ids_share_side_band_records_but_not_samples() {
    let routed = route(&events(&[S::TIME, S::TIME]), &[lost(&[5]), sample(&[5])]);
    assert!(matches!(routed[..], [Ok(0), Err(Error::Ambiguous { .. })]), "{routed:?}");
}

#[test]
fn unknown_id_is_an_error_and_the_next_record_follows() {
    let streams = events(&[S::IDENTIFIER, S::IDENTIFIER]);
    let records = [sample(&[99]), sample(&[0]), lost(&[0]), sample(&[11])];
    let expected = [Err(Error::UnknownId(99)), Err(Error::UnknownId(0)), Ok(0), Ok(1)];
    assert_eq!(route(&streams, &records), expected);
}

#[test]
fn nothing_follows_a_wrong_size() {
    let (streams, good) = (events(&[S::IP]), sample(&[1]));
    let zeros = Bytes::from_static(&[0; 8]);
    assert_eq!(
        route(&streams, &[good.clone(), zeros, good.clone()]),
        [Ok(0), Err(Error::BadSize { size: 0 })]
    );
    for present in [3, 12] {
        assert_eq!(
            route(&streams, &[good.clone(), good.slice(..present)]),
            [Ok(0), Err(Error::Cut { present })]
        );
    }
    assert_eq!(route(&Streams::default(), &[good]), [Err(Error::NoEvents)]);
}
