//! The report for a terminal or a mail from cron.

use rtdw::record::excerpt;
use unicode_width::UnicodeWidthStr;

use crate::report::{Report, Section};

const MAX_ROWS: usize = 48;
/// A longer cell, such as a whole row, does not widen its column.
const MAX_ALIGNED_WIDTH: usize = 40;

pub fn render(report: &Report) -> String {
    let mut text = format!("{}.\n", report.verdict());
    for (label, value) in report.facts() {
        text += &format!("  {label}: {}\n", excerpt(value));
    }
    if report.changing > 0 {
        text += &format!("  changing, and not compared: {}\n", rtdw::job::grouped(report.changing));
    }
    report.sections().iter().fold(text, |text, section| text + &table(section))
}

fn table(section: &Section) -> String {
    let header = section.header.iter().map(|&name| name.to_owned()).collect();
    let rows: Vec<Vec<String>> = [header]
        .into_iter()
        .chain(section.rows.iter().take(MAX_ROWS).map(|row| row.iter().map(excerpt).collect()))
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].width())
            .filter(|&width| width <= MAX_ALIGNED_WIDTH)
            .max()
            .unwrap_or(0)
    };
    let mut text = format!("\n{}\n", section.title);
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(width(column).saturating_sub(cell.width()));
            if column < section.text_columns {
                format!("  {cell}{padding}")
            } else {
                format!("  {padding}{cell}")
            }
        });
        text += &format!("{}\n", cells.collect::<String>().trim_end());
    }
    match section.rows.len().saturating_sub(MAX_ROWS) {
        0 => text,
        more => format!("{text}  and {more} more; --json and --html have them all\n"),
    }
}
