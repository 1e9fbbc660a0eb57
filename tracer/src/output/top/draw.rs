//! Lays the model out in a buffer of any size. The first two lines, which tell of loss, are never
//! covered.

use std::fmt::Write;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span as Piece};
use ratatui::widgets::{Paragraph, Widget};

use super::controls::{Controls, Group, Page, Pane, Sort, Window};
use super::heat::BANDS;
use super::listing::Listing;
use super::model::{Losses, Model, Progress, Span};
use super::stats::{RECENT_SECONDS, Stats};
use super::{Options, detail};
use crate::human::{Nanos, printable};
use crate::selection::Statuses;
use crate::syscall::Set;

const LEAST: (u16, u16) = (60, 16);
/// From few calls to many, in the 256 colours.
const HEAT: [u8; 9] = [61, 97, 133, 169, 204, 209, 215, 221, 227];
const SHADES: [char; 4] = ['░', '▒', '▓', '█'];
/// The least width of a column of numbers.
const CELL: usize = 7;
const COLUMNS: [(&str, Option<Sort>); 7] = [
    ("CALLS", Some(Sort::Calls)),
    ("PER S", None),
    ("ERRORS", Some(Sort::Errors)),
    ("TIME", Some(Sort::Time)),
    ("P50", Some(Sort::P50)),
    ("P99", Some(Sort::P99)),
    ("MAX", Some(Sort::Max)),
];
const FAREWELL_ROWS: usize = 10;

/// What is true of the trace now, also while the screen is paused.
pub struct Status<'a> {
    pub options: &'a Options,
    pub latest: &'a Model,
    pub is_paused: bool,
    pub is_over: bool,
    pub behind: Duration,
}

pub fn screen(
    model: &Model,
    listing: &Listing,
    controls: &mut Controls,
    status: &Status<'_>,
    buffer: &mut Buffer,
) {
    let Rect { width, height, .. } = buffer.area;
    let mut lines = header(model, listing, controls, status, width.into());
    if width < LEAST.0 || height < LEAST.1 {
        let plea = format!("--top needs {}x{}", LEAST.0, LEAST.1);
        lines = vec![loss(status.latest.losses).into(), plea.into()];
    } else {
        let size = (usize::from(width), usize::from(height) - 3);
        lines.extend(match &controls.page {
            Some(Page::Help) => page(&detail::help(&status.latest.warnings), controls, size),
            Some(Page::Detail(lines)) => page(&lines.clone(), controls, size),
            None => panes(model, listing, controls, status.options.has_colour, size),
        });
        lines.resize(usize::from(height) - 1, Line::default());
        lines.push(footer(controls));
    }
    Paragraph::new(lines).render(buffer.area, buffer);
    if !status.options.has_colour {
        buffer.set_style(buffer.area, Style::new().fg(Color::Reset).bg(Color::Reset));
    }
}

/// The head of the table for the whole trace, as plain text.
pub fn farewell(model: &Model, controls: &Controls) -> String {
    let Controls { group, sort, .. } = *controls;
    let controls = Controls { group, sort, window: Window::Whole, ..Controls::default() };
    let listing = Listing::new(model, &controls);
    let mut text = format!("{} calls in {}\n", listing.sum.calls, Nanos(model.elapsed));
    if !listing.rows.is_empty() {
        let lines =
            table(&listing, &controls, model.slow_ns, (80, FAREWELL_ROWS.min(listing.rows.len())));
        for line in &lines[1..] {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{}", line.to_string().trim_end());
        }
    }
    if listing.rows.len() > FAREWELL_ROWS {
        let _ = writeln!(text, " and {} more", listing.rows.len() - FAREWELL_ROWS);
    }
    text
}

/// In five characters at most.
fn count(number: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|(size, _)| number >= size * 0.9995) {
        Some((size, unit)) if number >= 9999.5 => {
            let value = number / size;
            format!("{value:.0$}{unit}", usize::from(value < 99.95) + usize::from(value < 9.995))
        }
        _ if number < 9.95 && number.fract() != 0.0 => format!("{number:.1}"),
        _ => format!("{number:.0}"),
    }
}

/// Pads to a width, or cuts: of a path the end is kept, and of all else the start.
fn fit(text: &str, width: usize) -> String {
    let is_path = text.starts_with('/');
    let mut kept: Vec<char> = text.chars().collect();
    let columns = |c: &char| Piece::raw(&*c.encode_utf8(&mut [0; 4])).width();
    let mut used: usize = kept.iter().map(columns).sum();
    if used > width {
        if is_path {
            kept.reverse();
        }
        while used >= width
            && let Some(last) = kept.pop()
        {
            used -= columns(&last);
        }
        kept.push('…');
        used += 1;
        if is_path {
            kept.reverse();
        }
    }
    kept.into_iter().chain(std::iter::repeat_n(' ', width.saturating_sub(used))).collect()
}

/// The right side is whole, and the left gives way.
fn spread(left: Vec<Piece<'static>>, right: Vec<Piece<'static>>, width: usize) -> Line<'static> {
    let mut room = width.saturating_sub(right.iter().map(Piece::width).sum());
    let mut line = Line::default();
    for piece in left {
        let taken = piece.width().min(room);
        room -= taken;
        line.spans
            .extend((taken != 0).then(|| Piece::styled(fit(&piece.content, taken), piece.style)));
    }
    line.spans.extend([" ".repeat(room).into()].into_iter().chain(right));
    line
}

fn loss(Losses { calls, stacks, others, .. }: Losses) -> Piece<'static> {
    let counts = [(calls, "calls"), (stacks, "stacks"), (others, "other")];
    let lost = counts.iter().filter(|(lost, _)| *lost != 0);
    let lost: Vec<_> = lost.map(|(lost, what)| format!("{} {what}", count(*lost as f64))).collect();
    if lost.is_empty() {
        " nothing lost ".green()
    } else {
        format!(" LOST {} ", lost.join(", ")).red().bold().reversed()
    }
}

fn header(
    model: &Model,
    listing: &Listing,
    controls: &Controls,
    status: &Status<'_>,
    width: usize,
) -> Vec<Line<'static>> {
    let target = model.target.map_or("no thread".into(), |thread| thread.to_string());
    let plural = if model.threads == 1 { "" } else { "s" };
    let mut title = vec![" tracer ".cyan().bold().reversed(), format!(" {target}").bold()];
    title
        .extend((model.threads != 0).then(|| format!("  {} thread{plural}", model.threads).into()));
    title.push(format!("  {}", Nanos(model.elapsed)).into());
    let state = match (status.options.is_replay, status.is_over) {
        _ if status.is_paused => " PAUSED ".yellow().bold().reversed(),
        (true, true) => " end of the recording ".into(),
        (true, false) => " replaying ".yellow(),
        _ if status.behind.as_secs() >= 2 => {
            format!(" {}s behind ", status.behind.as_secs()).yellow()
        }
        _ => "".into(),
    };

    let (sum, selection) = (&listing.sum, &status.options.selection);
    let window = match controls.window {
        Window::Recent => format!(" last {RECENT_SECONDS}s: "),
        Window::Whole => " whole trace: ".into(),
    };
    let errors = format!("  {} errors/s", count(listing.per_second(sum.failures())));
    let mut rates = vec![
        window.dim(),
        format!("{} calls/s", count(listing.per_second(sum.calls))).bold(),
        if sum.errors.is_empty() { errors.into() } else { errors.red() },
    ];
    let is_narrowed = selection.calls != Set::all() || !selection.paths.is_empty();
    let limits = [
        is_narrowed.then(|| "selected".into()),
        (selection.statuses == Statuses::FAILED).then(|| "failed".into()),
        (selection.statuses == Statuses::SUCCESSFUL).then(|| "successful".into()),
        selection.slow.map(|_| format!("≥{}", Nanos(model.slow_ns))),
    ];
    let limits = limits.into_iter().flatten().collect::<Vec<String>>().join(", ");
    rates.extend((!limits.is_empty()).then(|| format!("  (only {limits})").yellow()));
    let warned = if status.latest.warnings.is_empty() { "" } else { " h: warnings " };
    vec![
        spread(title, vec![state, loss(status.latest.losses)], width),
        spread(rates, vec![warned.yellow().bold()], width),
    ]
}

fn footer(controls: &Controls) -> Line<'static> {
    let filter = format!("{}{}", controls.filter, if controls.is_typing { "▏" } else { "" });
    let keys: &[_] = match controls.page {
        Some(_) => &[("↑↓", "scroll"), ("Space", "next page"), ("q", "back")],
        None if controls.is_typing => &[("/", &filter), ("Enter", "keep"), ("Esc", "clear")],
        None if !filter.is_empty() => {
            &[("/", &filter), ("Esc", "clear"), ("h", "help"), ("q", "quit")]
        }
        None => &[
            ("Enter", "open"),
            ("Tab", "list"),
            ("←→", "group"),
            ("<>", "sort"),
            ("/", "filter"),
            ("Space", "pause"),
            ("h", "help"),
            ("q", "quit"),
        ],
    };
    let pieces =
        |(key, what): &(&str, &str)| [format!(" {key}").cyan().bold(), format!(" {what} ").into()];
    keys.iter().flat_map(pieces).collect()
}

fn page(
    lines: &[Line<'static>],
    controls: &mut Controls,
    (width, height): (usize, usize),
) -> Vec<Line<'static>> {
    let options = textwrap::Options::new(width - 1).initial_indent(" ").subsequent_indent("     ");
    let mut wrapped = Vec::new();
    for line in lines {
        if line.width() < width {
            let spans = [" ".into()].into_iter().chain(line.spans.clone());
            wrapped.push(Line::from_iter(spans).style(line.style));
        } else {
            let text = line.to_string();
            let parts = textwrap::wrap(&text, &options);
            wrapped.extend(parts.iter().map(|part| Line::styled(part.to_string(), line.style)));
        }
    }
    controls.height = height - 1;
    controls.scroll = controls.scroll.min(wrapped.len().saturating_sub(controls.height));
    let last = wrapped.len().min(controls.scroll + controls.height);
    let place = format!("lines {}-{last} of {}", controls.scroll + 1, wrapped.len());
    let title = if matches!(controls.page, Some(Page::Help)) { "Help" } else { "Details" };
    [rule(title, &place, width)].into_iter().chain(wrapped.drain(controls.scroll..last)).collect()
}

fn rule(title: &str, remark: &str, width: usize) -> Line<'static> {
    let remark = if remark.is_empty() { String::new() } else { format!("{remark} ") };
    let mut line = Line::from(vec!["─ ".dim(), format!("{title} ").cyan().bold(), remark.dim()]);
    line.push_span("─".repeat(width.saturating_sub(line.width())).dim());
    line
}

fn panes(
    model: &Model,
    listing: &Listing,
    controls: &mut Controls,
    has_colour: bool,
    (width, height): (usize, usize),
) -> Vec<Line<'static>> {
    let heat_rows = if height >= 29 { BANDS / 2 } else { BANDS / 4 };
    // The three lists share what is left. Their sizes do not follow their contents, to stand still.
    let room = height - heat_rows - 5;
    let (progress_rows, slow_rows) = ((room / 5).max(1), (room / 3).max(1));
    let table_rows = room - progress_rows - slow_rows;
    controls.height = [table_rows, progress_rows, slow_rows][controls.pane as usize];

    let mut lines = table(listing, controls, model.slow_ns, (width, table_rows));
    lines.extend(heat(model, controls.window, has_colour, (width, heat_rows)));
    let remark = match (model.progress, listing.in_progress.len()) {
        (Progress::All, calls) => calls.to_string(),
        (Progress::Stuck(least), calls) => format!("{calls} for {} or more", Nanos(least)),
        (Progress::Unknown, _) => "not known with this selection".into(),
    };
    lines.push(rule("In progress", &remark, width));
    lines.extend(spans(Pane::InProgress, model, listing, controls, (width, progress_rows)));
    let hidden = if listing.hidden_waits == 0 { "" } else { "; i adds idle waits" };
    lines.push(rule(
        "Slow calls",
        &format!("≥{}, the latest first{hidden}", Nanos(model.slow_ns)),
        width,
    ));
    lines.extend(spans(Pane::Slow, model, listing, controls, (width, slow_rows)));
    lines
}

/// The lines of a list that are in sight, which include the cursor's.
fn visible<T>(
    items: &[T],
    cursor: Option<usize>,
    height: usize,
    line: impl Fn(&T) -> Line<'static>,
) -> Vec<Line<'static>> {
    let first = (cursor.unwrap_or(0) + 1).saturating_sub(height);
    let mut lines: Vec<_> = items.iter().skip(first).take(height).map(line).collect();
    if items.is_empty() {
        lines.push(Line::from(" none ").dim());
    }
    if let Some(line) = cursor.and_then(|cursor| lines.get_mut(cursor - first)) {
        *line = Line::from(line.to_string().reversed());
    }
    lines.resize(height, Line::default());
    lines
}

fn table(
    listing: &Listing,
    controls: &Controls,
    slow_ns: u64,
    (width, height): (usize, usize),
) -> Vec<Line<'static>> {
    let cell_width = CELL + usize::from(width >= 96);
    let spare = width - COLUMNS.len() * cell_width - 2;
    let bar_width = if spare >= 40 { spare / 4 } else { 0 };
    let name_width = spare - bar_width;
    let arrow = if controls.is_inverted { '▴' } else { '▾' };
    let mut tabs = rule("Calls by", "", 0).spans;
    for (group, name) in
        [(Group::Syscall, "syscall"), (Group::Thread, "thread"), (Group::File, "file")]
    {
        let name = format!(" {name} ");
        tabs.push(if group == controls.group { name.cyan().bold().reversed() } else { name.dim() });
    }
    tabs.extend([" ".into(), "─".repeat(width.saturating_sub(35)).dim()]);
    let title = format!("{:?}", controls.group).to_uppercase();
    let title = if controls.sort == Sort::Name { format!("{title}{arrow}") } else { title };
    let mut heads = vec![format!(" {}", fit(&title, name_width)).bold()];
    heads.extend(COLUMNS.map(|(name, sort)| match sort == Some(controls.sort) {
        true => format!("{:>cell_width$}", format!("{arrow}{name}")).cyan().bold(),
        false => format!("{name:>cell_width$}").bold(),
    }));
    heads.extend((bar_width != 0).then(|| "  SHARE".bold()));

    let line = |(name, stats): &(String, Stats)| {
        let is_idle = stats.is_idle();
        let plain = if is_idle { Style::new().dim() } else { Style::new() };
        let cell = |text: String| Piece::styled(format!("{text:>cell_width$}"), plain);
        let time = |time: Option<u64>| match time {
            Some(time) if time >= slow_ns && !is_idle => cell(Nanos(time).to_string()).yellow(),
            Some(time) => cell(Nanos(time).to_string()),
            None => cell("-".into()).dim(),
        };
        let errors = cell(count(stats.failures() as f64));
        let share = stats.total_ns as f64 / listing.sum.total_ns.max(1) as f64;
        let bar = "■".repeat((share * bar_width.saturating_sub(2) as f64).round() as usize);
        Line::from(vec![
            Piece::styled(format!(" {}", fit(name, name_width)), plain),
            cell(count(stats.calls as f64)),
            cell(count(listing.per_second(stats.calls))),
            if stats.errors.is_empty() { errors.dim() } else { errors.red() },
            cell(Nanos(stats.total_ns).to_string()),
            time(stats.percentile(50)),
            time(stats.percentile(99)),
            time(stats.max_ns()),
            Piece::styled(format!("  {bar:0$}", bar_width.saturating_sub(1)), plain.cyan()),
        ])
    };
    let cursor = (controls.pane == Pane::Table).then_some(controls.cursor);
    [tabs.into(), heads.into()]
        .into_iter()
        .chain(visible(&listing.rows, cursor, height, line))
        .collect()
}

fn heat(
    model: &Model,
    window: Window,
    has_colour: bool,
    (width, height): (usize, usize),
) -> Vec<Line<'static>> {
    const MARGIN: usize = 8;
    let heat = if window == Window::Recent { &model.recent_heat } else { &model.whole_heat };
    let (columns, covered) = heat.fit(model.elapsed, (width - MARGIN - 1) as u16);
    // In colour a character has two halves.
    let half = BANDS / height / 2;
    let sums = columns
        .iter()
        .flat_map(|column| column.counts.chunks(half).map(|bands| bands.iter().sum()));
    let most: u64 = sums.max().unwrap_or(0);
    let level = |calls: u64, levels: usize| {
        let share = (calls as f64).ln() / (most.max(2) as f64).ln();
        ((share * levels as f64) as usize).min(levels - 1)
    };
    let colour = |calls| Color::Indexed(HEAT[level(calls, HEAT.len())]);

    let of = if window == Window::Recent { "the last" } else { "all" };
    let mut title = rule("Latency", &format!("over {of} {}", Nanos(covered)), 0);
    if most > 1 {
        title.push_span("─ 1 ".dim());
        match has_colour {
            true => title.spans.extend(HEAT.map(|index| "■".fg(Color::Indexed(index)))),
            false => title.push_span(String::from_iter(SHADES)),
        }
        title.push_span(format!(" {} calls ", count(most as f64)).dim());
    }
    title.push_span("─".repeat(width.saturating_sub(title.width())).dim());
    let mut lines = vec![title];
    for row in (0..height).rev() {
        let least = Nanos(100 * 10u64.pow((row * half) as u32));
        let mut line = Line::from(format!("{least:>6} │").dim());
        line.spans.extend(columns.iter().map(|column| {
            let sum = |part: usize| column.counts[part * half..][..half].iter().sum::<u64>();
            match (sum(2 * row + 1), sum(2 * row)) {
                _ if column.has_loss && row == height - 1 => "!".red().bold().reversed(),
                (0, 0) => " ".into(),
                (upper, lower) if !has_colour => {
                    SHADES[level(upper + lower, SHADES.len())].to_string().into()
                }
                (upper, 0) => "▀".fg(colour(upper)),
                (0, lower) => "▄".fg(colour(lower)),
                (upper, lower) => "▀".fg(colour(upper)).bg(colour(lower)),
            }
        }));
        lines.push(line);
    }
    lines
}

fn spans(
    pane: Pane,
    model: &Model,
    listing: &Listing,
    controls: &Controls,
    (width, height): (usize, usize),
) -> Vec<Line<'static>> {
    let line = |span: &std::rc::Rc<Span>| {
        let is_doubtful = span.is_unfinished && model.losses.latest >= Some(span.began);
        let (least, doubt) =
            (if span.is_longer { ">" } else { "" }, if is_doubtful { "?" } else { "" });
        let length = format!("{:>8}", format!("{least}{}{doubt}", Nanos(listing.length(span))));
        let ended = span.began.saturating_add(span.duration);
        let ago = match listing.now.saturating_sub(ended) / 1_000_000_000 {
            _ if span.is_unfinished => String::new(),
            0 => " now ".into(),
            seconds => format!(" {seconds}s ago "),
        };
        let name = fit(&printable(span.thread.comm.as_bytes()), if width < 100 { 12 } else { 15 });
        let text = Piece::from(span.text.clone());
        let left = vec![
            if span.is_wait { length.dim() } else { length.yellow().bold() },
            format!(" {:>7} {name} ", span.thread.tid.0).dim(),
            if span.has_failed {
                text.red()
            } else if span.is_wait {
                text.dim()
            } else {
                text
            },
        ];
        let holder = span.why.as_ref().and_then(|(why, verdict)| {
            verdict
                .lock_holder
                .or(why.busy_waker().filter(|task| task.stack.is_some()).map(|task| task.thread))
        });
        let holder =
            holder.map(|thread| format!(" ← {}", printable(thread.comm.as_bytes())).cyan());
        spread(left, holder.into_iter().chain([ago.dim()]).collect(), width)
    };
    let cursor = (controls.pane == pane).then_some(controls.cursor);
    visible(listing.spans(pane), cursor, height, line)
}
