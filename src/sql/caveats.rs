//! The settings of a script that this run cannot honour in full. Its result may still be right, so it goes on.

use crate::sql::connect::Flow;
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan, Timing};
use crate::sql::stages::must_take_turns;
use crate::sql::value::Type;

fn waits_for_watermark(plan: &Plan) -> bool {
    match &plan.op {
        Op::Aggregate(aggregation) => aggregation.closing.is_some(),
        Op::SortByTime(_) => true,
        Op::Join(join) => join.timing != Timing::Always,
        _ => false,
    }
}

pub fn of(refreshes: &[Refresh], is_bounded: bool) -> Vec<String> {
    let mut caveats = Vec::new();
    for (number, refresh) in refreshes.iter().enumerate() {
        let Refresh { plan, settings, .. } = refresh;
        let mut note = |caveat: &str| caveats.push(format!("{}: {caveat}", plan.at));
        if !is_bounded && settings.is_batch && plan.nodes().into_iter().any(waits_for_watermark) {
            note(
                "the input of --job or --follow has no end, so in spite of 'execution.runtime-mode' = 'batch' the query waits for the watermark, and drops late rows; run it without those flags, or SET the mode to streaming",
            );
        }
        if !is_bounded && refreshes[number + 1..].iter().any(|later| must_take_turns(refresh, later)) {
            note(
                "under --job or --follow no query ends, so in spite of 'table.dml-sync' this one runs side by side with a later one that writes a table of its; run it without those flags, or remove the setting",
            );
        }
        for table in refresh.sources() {
            if settings.has_duplicate_changes && table.flow == Flow::Updates && table.key.is_empty() {
                note(&format!(
                    "'table.exec.source.cdc-events-duplicate' cannot find the duplicates in {}; give it a PRIMARY KEY",
                    table.name
                ));
            }
            let minds_zone = table.computed.iter().any(Option::is_some)
                || table.fields.iter().any(|field| matches!(field.ty, Type::Instant(_)));
            let first_reader = refreshes.iter().find(|other| other.sources().contains(&table));
            if minds_zone
                && first_reader
                    .is_some_and(|first| first.settings.zone.describe() != settings.zone.describe())
            {
                note(&format!(
                    "{} is read once, in the 'table.local-time-zone' of the first query that reads it; for this one's, declare another table with LIKE",
                    table.name
                ));
            }
        }
    }
    caveats.dedup();
    caveats
}
