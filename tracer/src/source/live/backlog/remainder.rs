//! What is left to decode when the tracing has ended: its progress, and the way to give it up.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::store::Store;

const TEMPLATE: &str = "decoding {wide_bar} {percent}%, {eta} left; Ctrl-C drops the rest";

pub struct Remainder {
    pub(super) store: Arc<Store>,
    /// The feed clears it before the views write their last words.
    pub(super) progress: ProgressBar,
}

impl Remainder {
    /// Returns whether the views have had all that they will get. It waits for that, at most so long.
    pub fn wait(&self, time: Duration) -> bool {
        self.store.wait_until_over(time)
    }

    /// Draws a bar on standard error, if that is a terminal.
    pub fn show_progress(&self) {
        let state = self.store.lock();
        let (done, all) = (state.taken.events(), state.added.events());
        drop(state);
        if self.progress.is_finished() {
            return;
        }
        let is_first = self.progress.length().is_none();
        self.progress.set_length(all);
        self.progress.set_position(done);
        if is_first {
            self.progress.reset_eta();
            self.progress
                .set_style(ProgressStyle::with_template(TEMPLATE).expect("a valid template"));
            self.progress.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.progress.tick();
    }

    /// The feed gives a count of the rest in place of it.
    pub fn abandon(&self) {
        self.store.change(|state| state.is_abandoned = true);
    }

    /// How many calls the feed has not begun to pass on.
    pub fn calls(&self) -> u64 {
        let state = self.store.lock();
        state.added.calls - state.taken.calls
    }
}
