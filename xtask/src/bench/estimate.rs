//! A median with its confidence interval.
//!
//! The interval lies between two of the values themselves, so it assumes nothing of their distribution,
//! and a round that a neighbour has disturbed moves it by one place at most.

use std::fmt;

/// The chance that the true median lies beyond one given end of the interval.
const TAIL: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    /// At 95%. Under six values give none.
    pub interval: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Met,
    Missed,
    Undecided,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        let interval = left_out(values.len()).map(|count| (values[count], values[last - count]));
        Some(Self { median, interval })
    }

    /// Only an interval that lies wholly on one side decides.
    pub fn verdict(self, is_good: impl Fn(f64) -> bool) -> Verdict {
        match self.interval.map(|(low, high)| (is_good(low), is_good(high))) {
            Some((true, true)) => Verdict::Met,
            Some((false, false)) => Verdict::Missed,
            _ => Verdict::Undecided,
        }
    }

    pub fn show(self, number: impl Fn(f64) -> String) -> String {
        let interval =
            self.interval.map(|(low, high)| format!(" ({}–{})", number(low), number(high)));
        number(self.median) + &interval.unwrap_or_default()
    }
}

/// How many values lie beyond each end. The number below the true median is binomial.
fn left_out(values: usize) -> Option<usize> {
    let (mut chance, mut sum) = (0.5f64.powi(values as i32), 0.0);
    let is_unlikely = |&below: &usize| {
        sum += chance;
        chance *= (values - below) as f64 / (below + 1) as f64;
        sum <= TAIL
    };
    (0..values / 2).take_while(is_unlikely).last()
}

impl fmt::Display for Verdict {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::Met => "Met",
            Self::Missed => "Missed",
            Self::Undecided => "Not decided",
        })
    }
}

/// With three digits that count, or more before the point.
pub fn number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0);
    format!("{value:.*}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_first(count: u32) -> Estimate {
        Estimate::of((1..=count).rev().map(f64::from)).unwrap()
    }

    /// The ranks are those of any table of the sign test.
    #[test]
    fn the_interval_is_between_the_ranks_of_the_sign_test() {
        assert_eq!(of_first(5), Estimate { median: 3.0, interval: None });
        assert_eq!(of_first(6), Estimate { median: 3.5, interval: Some((1.0, 6.0)) });
        assert_eq!(of_first(9).interval, Some((2.0, 8.0)));
        assert_eq!(of_first(20).interval, Some((6.0, 15.0)));
        assert_eq!(of_first(100).interval, Some((40.0, 61.0)));
    }

    #[test]
    fn an_interval_across_the_goal_decides_nothing() {
        let verdicts = [1.0, 3.0, 8.0].map(|most| of_first(9).verdict(|it| it <= most));
        assert_eq!(verdicts, [Verdict::Missed, Verdict::Undecided, Verdict::Met]);
        assert_eq!(of_first(5).verdict(|_| true), Verdict::Undecided);
    }
}
