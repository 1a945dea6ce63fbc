//! Draws the flow. The lines are SVG, and the cards are HTML on top of it, so that the browser cuts a long name
//! short in any font and script.

use rtdw::format::html::escape;
use rtdw::job::grouped;
use rtdw::record::time::Millis;

use super::flow::{Card, Flow};
use super::layout::{self, Layout, Line};
use super::pace;
use crate::status::{Job, Status};

// These heights are also in page.css.
const JOB_HEIGHT: f64 = 40.0;
const STORE_HEIGHT: f64 = 20.0;
const STORE_GAP: f64 = 4.0;
const COLUMN_GAP: f64 = 52.0;
/// Room around the cards, for a line that points back.
const MARGIN: f64 = 10.0;

const LEGEND: &str = "<p class=\"legend\">Below each job is what it writes: <b class=\"stream\">stream</b> \
    <b class=\"table\">table</b> <b class=\"files\">files</b>. A dashed line is a lookup. \
    <span class=\"sideways\">Scroll sideways for the rest.</span></p>\n";

struct Column {
    left: f64,
    width: f64,
}

pub fn draw(flow: &Flow, status: &Status) -> String {
    let shapes: Vec<_> = flow.cards.iter().map(shape_of).collect();
    let layout = layout::arrange(&shapes, &flow.lines);
    let columns = columns_of(flow, &layout, status);

    let mut paths = String::new();
    for (at, line) in flow.lines.iter().enumerate() {
        let class = if flow.is_lookup[at] { "lookup" } else { "read" };
        let path = path_of(line, &layout.passages[at], &layout, &columns);
        paths += &format!(r#"<path class="{class}" d="{path}"/>"#);
    }
    let mut cards = String::new();
    for (card, slot) in flow.cards.iter().zip(&layout.slots) {
        let Column { left, width } = columns[slot.column];
        cards += &format!(
            r#"<div class="card" style="left:{left}px;top:{:.0}px;width:{width}px">"#,
            slot.top + MARGIN
        );
        if let Some(job) = card.job {
            cards += &job_box(&status.jobs[job], status.now_ms, flow.lines.iter().any(|line| line.to == job));
        }
        let mut stores: Vec<_> = card.stores.iter().zip(&slot.exits).collect();
        stores.sort_by(|a, b| a.1.total_cmp(b.1));
        for (store, _) in stores {
            let hint = escape(&store.address);
            cards +=
                &format!(r#"<div class="store {}" title="{hint}">{}</div>"#, store.kind, escape(&store.name));
        }
        cards += "</div>\n";
    }
    let width = columns.last().map_or(0.0, |last| last.left + last.width) + MARGIN;
    let height = layout.slots.iter().map(|slot| slot.top + slot.height).fold(0.0, f64::max) + 2.0 * MARGIN;
    format!(
        "{LEGEND}<div class=\"scroll\"><div class=\"flow\" style=\"width:{width}px;height:{height:.0}px\">\n\
         <svg aria-hidden=\"true\"><g transform=\"translate(0 {MARGIN})\">{paths}</g></svg>\n{cards}</div></div>\n"
    )
}

fn shape_of(card: &Card) -> layout::Card {
    let mut height = if card.job.is_some() { JOB_HEIGHT } else { -STORE_GAP };
    let mut exits = Vec::new();
    for _ in &card.stores {
        height += STORE_GAP + STORE_HEIGHT;
        exits.push(height - STORE_HEIGHT / 2.0);
    }
    layout::Card { height, entry: JOB_HEIGHT / 2.0, exits }
}

/// Each is about as wide as its longest text. The widths of letters are those of a wide font.
fn columns_of(flow: &Flow, layout: &Layout, status: &Status) -> Vec<Column> {
    let count = layout.slots.iter().map(|slot| slot.column + 1).max().unwrap_or(0);
    let mut widths = vec![0.0_f64; count];
    for (card, slot) in flow.cards.iter().zip(&layout.slots) {
        let mut names: Vec<_> = card.stores.iter().map(|store| &store.name).collect();
        names.extend(card.job.map(|job| &status.jobs[job].name));
        let longest = names.into_iter().map(|name| letters_in(name)).max().unwrap_or(0);
        let least = match card.job {
            Some(job) => {
                (letters_in(&facts_of(&status.jobs[job], status.now_ms)) as f64 * 6.0 + 16.0).max(164.0)
            }
            None => 60.0,
        };
        let width = (longest as f64 * 7.5 + 28.0).round().max(least).min(260.0);
        widths[slot.column] = widths[slot.column].max(width);
    }
    let mut left = MARGIN;
    let mut columns = Vec::new();
    for width in widths {
        columns.push(Column { left, width });
        left += width + COLUMN_GAP;
    }
    columns
}

/// A Chinese character is as wide as two letters.
fn letters_in(name: &str) -> usize {
    name.chars().map(|letter| if letter.len_utf8() > 2 { 2 } else { 1 }).sum()
}

/// The line below a job's name.
fn facts_of(job: &Job, now: Millis) -> String {
    let class = pace::class_of(job, now);
    let mut facts = Vec::new();
    if class != "ok" {
        facts.push(class.to_owned());
    }
    if let Some(lag) = pace::lag_text(job) {
        facts.push(format!("lag {lag}"));
    }
    if let Some(rate) = job.rows_per_second.filter(|_| class == "ok") {
        facts.push(format!("{} rows/s", grouped(rate)));
    }
    facts.join(" · ")
}

fn job_box(job: &Job, now: Millis, is_fed: bool) -> String {
    let name = escape(&job.name);
    format!(
        r#"<div class="job {}{}" title="{name} ({})"><b>{name}</b><small>{}</small></div>"#,
        pace::class_of(job, now),
        if is_fed { " fed" } else { "" },
        escape(&job.tool),
        facts_of(job, now)
    )
}

fn path_of(line: &Line, passages: &[usize], layout: &Layout, columns: &[Column]) -> String {
    let from = &layout.slots[line.from];
    let to = &layout.slots[line.to];
    let right_of = |column: usize| columns[column].left + columns[column].width;
    let mut y = from.top + from.exits[line.output];
    let mut path = format!("M{} {y:.0}", right_of(from.column));
    if to.column <= from.column {
        // Jobs that feed each other: the line goes back over the top of its reader.
        let left = columns[to.column].left;
        let entry = to.top + to.entry;
        return path + &format!("h8V{:.0}H{}V{entry:.0}H{left}", to.top - 6.0, left - 9.0);
    }
    for &at in passages.iter().chain([&line.to]) {
        let slot = &layout.slots[at];
        let left = columns[slot.column].left;
        let bend = left - COLUMN_GAP / 2.0;
        let next_y = slot.top + slot.entry;
        // The last stretch is level, under the arrowhead.
        path += &format!("C{bend} {y:.0} {} {next_y:.0} {} {next_y:.0}", bend - 7.0, left - 7.0);
        path += &format!("H{}", if at == line.to { left } else { right_of(slot.column) });
        y = next_y;
    }
    path
}
