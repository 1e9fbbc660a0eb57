//! A bar on standard error, once a replay has turned out to be long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);
/// The clock is read once for this many bytes.
const STEP: u64 = 64 << 10;

/// Clears its line when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    /// The offset at which to draw next.
    due: u64,
}

impl Progress {
    pub fn new(size: Option<u64>, is_shown: bool) -> Self {
        let template = match size {
            Some(_) => "replaying {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "replaying {spinner} {bytes}",
        };
        let bar = ProgressBar::with_draw_target(size, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("a valid template"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, started: Instant::now(), due: if is_shown { 0 } else { u64::MAX } }
    }

    #[inline]
    pub fn advance(&mut self, offset: u64) {
        if offset > self.due {
            self.due = offset.saturating_add(STEP);
            if self.bar.is_hidden() && self.started.elapsed() > PATIENCE {
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            self.bar.set_position(offset);
        }
    }
}
