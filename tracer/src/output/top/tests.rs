//! The model, the keys and the drawing, on events that are made up.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tracer_ebpf::why::bucket_of;

use super::model::SECOND;
use super::screen::Key;
use super::stats::MAX_ROWS;
use super::*;
use crate::base::ids::{Pid, Tid, Time};
use crate::syscall::capture::{Abi, Invocation, Memory, Outcome};
use crate::syscall::selection::Statuses;
use crate::trace::{Call, Comm, Lost, Thread};
use crate::why::Direction;

const MS: u64 = 1_000_000;
const CLOSE: u32 = 3;
const NANOSLEEP: u32 = 35;
const FSYNC: u32 = 74;
const EPOLL_WAIT: u32 = 232;

struct Bench {
    options: Options,
    model: Model,
    controls: Controls,
}

impl Bench {
    fn new() -> Self {
        let selection = Selection { statuses: Statuses::all(), ..Selection::default() };
        let options = Options {
            selection,
            slow: Duration::from_millis(10),
            has_colour: true,
            ..<_>::default()
        };
        Self { model: Model::new(&options, <_>::default()), options, controls: <_>::default() }
    }

    fn call(&mut self, tid: u32, number: u32, (entered, took): (u64, u64), outcome: Outcome) {
        let call = Call {
            thread: Thread {
                pid: Pid(1),
                tid: Tid(tid),
                comm: Comm::new("\x1b[2J\n名前".as_bytes()),
            },
            entered: Time(entered),
            exited: Time(entered.saturating_add(took)),
            ..Call::of(Invocation {
                abi: Abi::X86_64,
                number,
                args: [7, 0, 0, 0, 0, 0],
                outcome,
                memory: Memory::new(&[]),
            })
        };
        let is_pending = outcome == Outcome::Pending;
        self.model
            .observe(&if is_pending { Event::Entered(&call) } else { Event::Call(&call) }, None);
    }

    /// Two seconds: 100 closes of 1us to 100us of which 10 fail, a slow fsync, a sleep, and two
    /// calls in progress.
    fn busy() -> Self {
        let mut bench = Self::new();
        for n in 1..=100 {
            bench.call(
                1,
                CLOSE,
                (n * MS, n * 1000),
                Outcome::Returned(if n > 90 { -9 } else { 0 }),
            );
        }
        bench.call(2, FSYNC, (200 * MS, 50 * MS), Outcome::Returned(0));
        bench.call(2, NANOSLEEP, (300 * MS, 20 * MS), Outcome::Returned(0));
        bench.call(3, FSYNC, (1500 * MS, 0), Outcome::Pending);
        bench.call(4, FSYNC, (500 * MS, 0), Outcome::Pending);
        bench.model.observe(&Event::Tick(Time(2 * SECOND)), None);
        bench
    }

    fn listing(&self) -> Listing {
        Listing::new(&self.model, &self.controls)
    }

    fn press(&mut self, keys: &str) {
        keys.chars().for_each(|key| _ = self.controls.press(Key::Char(key), &self.listing()));
    }

    fn names(&self) -> Vec<String> {
        self.listing().rows.into_iter().map(|(name, _)| name).collect()
    }

    /// With single spaces between the words.
    fn screen(&mut self, width: u16, height: u16) -> String {
        let (mut buffer, listing) = (Buffer::empty(Rect::new(0, 0, width, height)), self.listing());
        let (options, latest, behind) = (&self.options, &self.model, Duration::ZERO);
        let status = Status { options, latest, is_paused: false, is_over: false, behind };
        draw::screen(latest, &listing, &mut self.controls, &status, &mut buffer);
        let rows = buffer.content.chunks(width.into()).map(|cells| {
            let row: String = cells.iter().map(|cell| cell.symbol()).collect();
            assert!(!row.contains(char::is_control), "{row:?}");
            row.split_whitespace().collect::<Vec<_>>().join(" ") + "\n"
        });
        rows.collect()
    }

    #[track_caller]
    fn assert_shows(&mut self, part: &str) {
        let screen = self.screen(80, 24);
        assert!(screen.contains(part), "no {part:?} in\n{screen}");
    }
}

#[test]
fn a_row_has_its_count_rate_errors_time_and_percentiles() {
    // The percentiles are the ends of the buckets of 50us and 99us.
    Bench::busy().assert_shows("\nclose 100 50 10 5.05ms 50.2us 100us 100us\n");
}

#[test]
fn calls_in_progress_come_longest_first_and_go_when_they_end() {
    let mut bench = Bench::busy();
    let lengths = |listing: Listing| {
        Vec::from_iter(listing.in_progress.iter().map(|call| listing.length(call)))
    };
    assert_eq!(lengths(bench.listing()), [1500 * MS, 500 * MS]);
    bench.call(4, FSYNC, (500 * MS, 1500 * MS), Outcome::Returned(0));
    assert_eq!(lengths(bench.listing()), [500 * MS]);
}

#[test]
fn idle_waits_are_among_the_slow_calls_only_when_asked_for() {
    let mut bench = Bench::busy();
    assert_eq!(bench.listing().slow.len(), 1);
    bench.press("i");
    assert!(bench.listing().slow[0].text.starts_with("nanosleep("));
}

#[test]
fn long_waits_that_only_look_idle_are_never_called_none() {
    let mut bench = Bench::new();
    bench.call(1, EPOLL_WAIT, (0, 300 * MS), Outcome::Returned(1));
    bench.assert_shows("\nwaits of up to 300ms: --why tells if they are idle\n");
}

#[test]
fn old_requests_leave_the_recent_window_and_every_size_has_room_for_the_rest() {
    let mut bench = Bench::new();
    bench.controls = Controls { has_why: true, group: Group::Request, ..Controls::default() };
    // One slow request, and then ten fast ones in each second.
    for second in 1..=8 {
        let so_far = RequestTotal {
            direction: Direction::Sent,
            name: "GET key".into(),
            peer: Some("10.0.0.1:6379".into()),
            only_connection: None,
            count: 1 + 10 * second,
            total_ns: (300 + 10 * second) * MS,
            max_ns: 300 * MS,
            slow: 1,
            slow_ns: 300 * MS,
            unanswered: 0,
            cut: 0,
            cut_ns: 0,
            buckets: [(bucket_of(MS), 10 * second), (bucket_of(300 * MS), 1)].into(),
        };
        bench.model.work.update(second * SECOND, &Report::default(), &[so_far]);
    }
    bench.assert_shows("\nsent GET key 10.0.0.1:6379 50 0 1.02ms 1.02ms 1.02ms\n");
    bench.press("w");
    bench.assert_shows("\nsent GET key 10.0.0.1:6379 81 1 1.02ms 300ms 300ms\n");
    for height in 16..50 {
        let screen = bench.screen(44 + height, height);
        assert!(screen.contains("sent GET key") && screen.contains("first ─"), "{screen}");
    }
}

#[test]
fn keys_sort_filter_and_open_the_line_under_the_cursor() {
    let mut bench = Bench::busy();
    assert_eq!(bench.names(), ["fsync", "close", "nanosleep"]);
    bench.press("<<");
    assert_eq!(bench.names(), ["close", "fsync", "nanosleep"]);
    bench.press("I/Eq\x7f\n");
    assert_eq!(bench.names(), ["nanosleep", "close"]);
    bench.press("j\n");
    bench.assert_shows("10 failed with EBADF");
}

#[test]
fn the_cursor_stays_with_its_row_when_the_order_changes() {
    let mut bench = Bench::busy();
    bench.press("j");
    bench.call(1, CLOSE, (2 * SECOND, SECOND), Outcome::Returned(0));
    bench.controls.follow(&bench.listing());
    assert_eq!((bench.controls.cursor, &*bench.names()[0]), (0, "close"));
}

#[test]
fn old_calls_leave_the_recent_window_and_stay_in_the_whole() {
    let mut bench = Bench::busy();
    bench.call(1, CLOSE, (60 * SECOND, 1), Outcome::Returned(0));
    assert_eq!((bench.listing().sum.calls, bench.listing().window_ns), (1, 5 * SECOND + 1));
    bench.press("w");
    assert_eq!(bench.listing().sum.calls, 103);
}

#[test]
fn endless_new_threads_take_bounded_rows_and_every_call_is_counted() {
    let mut bench = Bench::new();
    (1..=20_000).for_each(|n| bench.call(n, CLOSE, (u64::from(n) * MS, 1), Outcome::Returned(0)));
    bench.press("tw");
    let listing = bench.listing();
    assert_eq!((listing.rows.len(), listing.sum.calls), (MAX_ROWS + 1, 20_000));
    assert!(listing.rows.iter().any(|(name, _)| name.contains("(thread 19")), "none made room");
}

#[test]
fn loss_is_on_every_page_at_every_size() {
    for (keys, has_colour) in
        [("", true), ("t", false), ("\n", true), ("h", true), ("\t\nG", true), ("/zz", true)]
    {
        let mut bench = Bench::busy();
        bench.options.has_colour = has_colour;
        bench
            .model
            .observe(&Event::Lost(Lost { time: Time(2 * SECOND), calls: 12, others: 0 }), None);
        bench.press(keys);
        bench.screen(1, 1);
        for (width, height) in [(20, 1), (60, 16), (80, 24), (133, 47)] {
            let screen = bench.screen(width, height);
            assert!(screen.contains("LOST 12 calls"), "{screen}");
        }
    }
}

#[test]
fn a_threads_name_is_escaped() {
    let mut bench = Bench::busy();
    bench.press("t");
    bench.assert_shows("\n\\x1b[2J\\n名");
}

#[test]
fn an_empty_trace_and_absurd_times_can_be_drawn() {
    let mut bench = Bench::new();
    bench.press("\njG");
    bench.assert_shows("0 calls/s");
    bench.call(1, CLOSE, (0, u64::MAX), Outcome::Returned(0));
    bench.call(1, CLOSE, (0, u64::MAX), Outcome::Returned(0));
    bench.assert_shows("\nclose 2 ");
    bench.press("w");
    bench.assert_shows("\nclose 2 ");
}
