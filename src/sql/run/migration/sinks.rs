//! Decides for each sink how the rows that it has been given become those of the edited query.

use std::collections::BTreeMap;

use anyhow::Result;

use super::operators::{Effort, Planner};
use super::past::{Known, Past, Supply};
use crate::sql::connect::{Flow, Style};
use crate::sql::run::layout::QueryLayout;
use crate::sql::run::manifest::Manifest;
use crate::sql::run::queries::Query;
use crate::sql::syntax::refuse;

#[derive(Clone, PartialEq)]
pub enum SinkAction {
    /// What was written stays as it is.
    Carry,
    /// Its kept rows get the new columns. Each has the name that it had, or else is NULL.
    Reshape(Vec<Option<String>>),
    /// It gets the whole result, as under `--full`.
    Renew,
}

pub fn decide(
    queries: &[&Query],
    numbers: &[u32],
    manifest: &Manifest,
    planner: &mut Planner,
) -> Result<BTreeMap<u32, SinkAction>> {
    let mut actions = BTreeMap::new();
    for (query, &number) in queries.iter().zip(numbers) {
        let past = planner.walk(&query.refresh.plan, query)?;
        let sink = Sink {
            query,
            new: QueryLayout::of(query.refresh, query.identities.query, number, &query.lineages),
            old: planner.layout.queries.iter().find(|old| old.sink == number),
            has_result: manifest.sinks.get(&number).is_some_and(Option::is_some),
            past,
        };
        let action = sink.action(planner.effort)?;
        if action == SinkAction::Renew {
            planner.decisions.ask(&query.refresh.plan, query);
            sink.require_renewable(queries)?;
        }
        sink.explain(&action, planner)?;
        actions.insert(number, action);
    }
    for old in planner.layout.queries.iter().filter(|old| !numbers.contains(&old.sink)) {
        planner.decisions.notes.push(format!(
            "drops the state of the query into {}, and leaves the rows that it has written",
            old.name
        ));
    }
    Ok(actions)
}

struct Sink<'a> {
    query: &'a Query<'a>,
    new: QueryLayout,
    old: Option<&'a QueryLayout>,
    /// Whether the job has kept the rows that it wrote there.
    has_result: bool,
    past: Past,
}

impl Sink<'_> {
    fn is_edited(&self) -> bool {
        self.old.is_none_or(|old| old.identity != self.new.identity)
    }

    /// Unless the query gives other rows than it did, or under other keys.
    fn alike(&self) -> Option<&QueryLayout> {
        self.old.filter(|old| old.rows == self.new.rows && old.key_ids() == self.new.key_ids())
    }

    /// The name that each column had, if the sink had it.
    fn sources(&self) -> Vec<Option<String>> {
        let find = |id: &String| {
            self.alike()?.columns.iter().find(|(_, old)| old.id == *id).map(|(name, _)| name.clone())
        };
        self.new.columns.iter().map(|(_, column)| find(&column.id)).collect()
    }

    fn action(&self, effort: Effort) -> Result<SinkAction> {
        let refresh = self.query.refresh;
        let is_stored = self.past.supply == Supply::Stored;
        if self.past.supply == Supply::Renewed
            || (is_stored && self.has_result && effort == Effort::Everything)
        {
            return Ok(SinkAction::Renew);
        }
        if !self.is_edited() {
            return Ok(SinkAction::Carry);
        }
        let sources = self.sources();
        let can_reshape = self.has_result
            && self.alike().is_some()
            && self.new.key_ids().is_some()
            && !refresh.needs_ids()
            && !refresh.is_ordered;
        let gains = sources
            .iter()
            .zip(&self.past.columns)
            .any(|(source, known)| source.is_none() && *known != Known::None);
        if can_reshape && !gains {
            return Ok(SinkAction::Reshape(sources));
        }
        let only_adds = refresh.plan.flow() == Flow::Inserts;
        if is_stored && (self.has_result || self.old.is_none() || !only_adds || effort != Effort::Least) {
            return Ok(SinkAction::Renew);
        }
        // A later retraction must take back what was written, unless a table finds that by its key.
        let is_table = refresh.sink.target.as_ref().is_none_or(|target| target.address.is_table());
        let goes_by_key = is_table && refresh.key.is_some() && !refresh.merges() && !refresh.needs_ids();
        if can_reshape && (only_adds || goes_by_key) {
            return Ok(SinkAction::Reshape(sources));
        }
        let keeps_names = sources
            .iter()
            .zip(&self.new.columns)
            .all(|(source, (name, _))| source.as_ref().is_none_or(|old| old == name));
        let stays_true = self.alike().is_some() && !gains && keeps_names && !self.has_result;
        if only_adds || stays_true || (self.old.is_none() && goes_by_key) {
            return Ok(SinkAction::Carry);
        }
        refuse!(refresh.plan.at, "a later retraction would not match the row that {} was given", refresh.name)
    }

    /// Without a kept result, what was written can only be taken back by a TRUNCATE.
    fn require_renewable(&self, queries: &[&Query]) -> Result<()> {
        let refresh = self.query.refresh;
        if self.has_result || self.old.is_none() || refresh.output.is_none() {
            return Ok(());
        }
        if refresh.sink.style == Style::Inserts {
            refuse!(
                refresh.plan.at,
                "what was added to {} cannot be taken back; write the new result elsewhere",
                refresh.name
            );
        }
        if queries.iter().filter(|other| other.refresh.output == refresh.output).count() > 1 {
            refuse!(
                refresh.plan.at,
                "{} would have to be emptied, and another query writes it too; run once with --full",
                refresh.name
            );
        }
        Ok(())
    }

    fn explain(&self, action: &SinkAction, planner: &mut Planner) -> Result<()> {
        let refresh = self.query.refresh;
        let name = &refresh.name;
        let decisions = &mut planner.decisions;
        let is_renewed = *action == SinkAction::Renew;
        if is_renewed && !self.has_result && self.old.is_some() {
            decisions.notes.push(format!("empties {name}, and writes its rows again"));
        }
        if !self.is_edited() {
            return Ok(());
        }
        let had = |column: &str| self.old.is_some_and(|old| old.columns.iter().any(|(own, _)| own == column));
        let has = |column: &str| self.new.columns.iter().any(|(own, _)| own == column);
        for (column, _) in self.old.iter().flat_map(|old| &old.columns).filter(|(column, _)| !has(column)) {
            let rows = if *action == SinkAction::Carry { "later rows of " } else { "" };
            decisions.notes.push(format!("drops {column} from {rows}{name}"));
        }
        if !is_renewed && self.alike().is_none() {
            decisions.losses += self.new.columns.len() + 1;
            decisions.notes.push(format!("cannot know what the query now makes of the earlier rows: {name} keeps what it has, and the edit holds from here on"));
            return Ok(());
        }
        for (at, (source, known)) in self.sources().iter().zip(&self.past.columns).enumerate() {
            let column = &self.new.columns[at].0;
            if *known != Known::All && refresh.required.contains(&at) {
                refuse!(
                    refresh.plan.at,
                    "{column} is unknown for the earlier rows, and {name} does not let it be NULL"
                );
            }
            if *known != Known::All || (source.is_none() && !is_renewed) {
                decisions.losses += 1;
                let rows = if *action == SinkAction::Carry && had(column) {
                    "stays as it was in"
                } else {
                    "is NULL for"
                };
                decisions.notes.push(format!(
                    "cannot know {name}.{column}, which {rows} the groups and rows that were there before"
                ));
            } else if source.is_none() {
                decisions.notes.push(format!("computes {name}.{column} in full"));
            }
        }
        Ok(())
    }
}
