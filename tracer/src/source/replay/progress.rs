//! A bar on standard error, once a replay has turned out to be long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);

/// Clears its line when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    is_wanted: bool,
}

impl Progress {
    pub fn new(size: Option<u64>, is_wanted: bool) -> Self {
        let template = match size {
            Some(_) => "replaying {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "replaying {spinner} {bytes}",
        };
        let bar = ProgressBar::with_draw_target(size, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("a valid template"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, started: Instant::now(), is_wanted }
    }

    pub fn advance(&self, offset: u64) {
        if self.is_wanted && self.bar.is_hidden() && self.started.elapsed() > PATIENCE {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(offset);
    }
}
