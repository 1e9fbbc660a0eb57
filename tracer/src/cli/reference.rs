//! Writes `docs/reference.md` from the definitions of the flags, and fails if it is stale.

use std::{env, fs};

use clap::{Arg, CommandFactory};

use super::Args;
use super::manual::{STATUSES, VARIABLES};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md");
const REGENERATE: &str = "TRACER_UPDATE_DOCS=1 cargo test --workspace --lib reference";

fn page() -> String {
    let mut command = Args::command();
    command.build();
    let usage = command.render_usage().to_string();
    let usage =
        Vec::from_iter(usage.trim_start_matches("Usage:").lines().map(str::trim)).join("\n");
    let mut page = format!(
        "# Reference\n\n<!-- Generated: `{REGENERATE}` -->\n\n```\n{usage}\n```\n\n\
         A run is a source, a selection and one or more views. Short flags mean what they mean in\n\
         [strace](strace.md). Durations take units: `50us`, `10ms`, `1.5s`, `1h 30m`, up to `365d`.\n"
    );
    let flags = Vec::from_iter(command.get_arguments().filter(|arg| !arg.is_positional()));
    let heading = |arg: &Arg| match arg.is_hide_set() {
        true => "Spellings of strace's that `--help` leaves out".to_owned(),
        false => arg.get_help_heading().unwrap_or("Help").to_owned(),
    };
    let (hidden, shown): (Vec<&Arg>, _) = flags.iter().partition(|arg| arg.is_hide_set());
    for group in [shown, hidden].concat().chunk_by(|one, next| heading(one) == heading(next)) {
        let rows = group.iter().map(|arg| (spelling(arg), meaning(arg)));
        page += &table(&heading(group[0]), "Flag", rows);
    }
    let statuses = STATUSES.iter().map(|&(status, when)| (status.into(), when.into()));
    let variables = VARIABLES.iter().map(|&(name, effect)| (format!("`{name}`"), effect.into()));
    page + &table("Exit status", "Status", statuses) + &table("Environment", "Variable", variables)
}

fn table(heading: &str, column: &str, rows: impl Iterator<Item = (String, String)>) -> String {
    let rows =
        rows.map(|(term, meaning)| format!("| {term} | {} |\n", meaning.replace('|', "\\|")));
    format!("\n## {heading}\n\n| {column} | Meaning |\n|---|---|\n{}", String::from_iter(rows))
}

fn spelling(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|it| format!("-{it}"));
    let aliases = arg.get_all_aliases().into_iter().flatten().map(|it| format!("--{it}"));
    let main = arg.to_string().replace(['<', '>'], "").replace("...", "");
    let all = short.into_iter().chain([main]).chain(aliases);
    Vec::from_iter(all.map(|it| format!("`{it}`"))).join(", ")
}

fn meaning(arg: &Arg) -> String {
    let help = arg.get_help().unwrap_or_else(|| panic!("{arg} has no description"));
    let mut text = help.to_string();
    if !arg.get_action().takes_values() {
        return text;
    }
    let values = arg.get_possible_values();
    if !values.is_empty() {
        let names = Vec::from_iter(values.iter().map(|value| format!("`{}`", value.get_name())));
        text += &format!(". One of {}", names.join(", "));
    }
    if let [default] = arg.get_default_values() {
        text += &format!(" [default: {}]", default.display());
    }
    text
}

#[test]
fn the_page_is_what_the_flags_give() {
    let page = page();
    if env::var_os("TRACER_UPDATE_DOCS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).is_ok_and(|stored| stored == page);
    assert!(is_current, "docs/reference.md is stale: run `{REGENERATE}`");
}
