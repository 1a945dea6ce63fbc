//! Ends each query in its sink, and settles whether that keeps its result, replaces one, or empties its output.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::Builder;
use crate::sql::connect::{Flow, Style};
use crate::sql::run::layout::QueryLayout;
use crate::sql::run::migration::SinkAction;
use crate::sql::run::operators::{Markers, Sink, SinkTasks, Start};
use crate::sql::run::queries::Query;
use crate::sql::run::state::space_id;

impl<'a> Builder<'a> {
    /// A job keeps a result that can change, so that `--full` can take back just what the new query lacks. Any
    /// other output it has to empty.
    fn tasks(&mut self, query: &Query, number: u32, action: Option<&SinkAction>) -> Result<SinkTasks> {
        let refresh = query.refresh;
        let place = refresh.sink.target.as_ref().map_or(String::new(), |target| target.address.id());
        let known = self.manifest.sinks.get(&number).cloned();
        let old_key = known.clone().flatten();
        let changes = refresh.plan.flow() != Flow::Inserts;
        let is_replaceable = self.mode.is_job
            && refresh.output.is_some()
            && (changes || refresh.is_key_declared)
            && !refresh.merges()
            && refresh.sink.style != Style::Inserts;
        // An earlier release kept such a result too, and a replacement that is under way still needs it.
        let needs_none = refresh.only_passes_on() && (old_key.is_none() || self.manifest.replaced.is_none());
        // A result that began empty here would lack the rows that the output has.
        let goes_on_without =
            known == Some(None) && !self.mode.restarts && action != Some(&SinkAction::Renew);
        let is_kept = query.is_final
            || (!needs_none
                && !goes_on_without
                && (is_replaceable || old_key.is_some() || (changes && refresh.needs_ids())));
        let is_ahead = refresh.output.is_some_and(|output| self.occasion.ahead.contains(&output));
        ensure!(
            !is_ahead || is_kept || self.mode.restarts,
            "the job keeps no copy of the rows that it wrote to {place}; run once with --full --allow-truncate"
        );
        let is_renewed = self.mode.restarts || action == Some(&SinkAction::Renew);
        let truncates = is_ahead || (is_renewed && known == Some(None) && refresh.output.is_some());
        if truncates && refresh.sink.style == Style::Inserts {
            bail!("--full cannot take back what was added to {place}; write the new result elsewhere");
        }
        let other_writer = refresh.output.and_then(|output| self.occasion.other_writers.get(&output));
        if let Some(other) = other_writer.filter(|_| truncates && refresh.only_passes_on()) {
            bail!(
                "{place} would have to be emptied, and job {other} writes it too; take back only this job's records with warehouse-admin rewind JOB --from start, and then run it without --full or --migrate"
            );
        }
        let is_first = truncates && refresh.output.is_some_and(|output| !self.truncated.contains(&output));
        self.truncated.extend(refresh.output.filter(|_| is_first));

        let result =
            self.open_space(number, Some(number).filter(|_| action == Some(&SinkAction::Carry)), None);
        if !is_kept {
            result.clear();
        }
        let old_result =
            self.manifest.replaced.map(|generation| self.state.space(space_id(generation, number), None));
        let start = match action {
            _ if is_ahead => Some(Start::WriteAgain),
            Some(SinkAction::Reshape(sources)) => Some(Start::Reshape(sources.clone())),
            _ => self.occasion.rewound.clone().map(Start::Forget),
        };
        Ok(SinkTasks {
            output: refresh.output,
            result: is_kept.then_some(result),
            replaced: old_result.zip(old_key).filter(|_| !is_ahead),
            truncates: is_first || refresh.sink.truncates,
            waits: self.mode.is_bounded && refresh.writes_at_end(),
            start,
        })
    }

    /// `number` is that of its sink, unless it only inserts constants.
    pub(super) fn query(&mut self, query: &Query<'a>, number: Option<u32>) -> Result<()> {
        let refresh = query.refresh;
        let action = number.and_then(|number| self.occasion.migration.as_ref()?.sinks.get(&number));
        let sink = match number {
            None => {
                let tasks = SinkTasks {
                    output: refresh.output,
                    truncates: refresh.sink.truncates,
                    ..SinkTasks::default()
                };
                Sink::new(refresh, tasks)
            }
            Some(number) => {
                let tasks = self.tasks(query, number, action)?;
                let is_kept = tasks.result.is_some();
                let is_replacing = tasks.replaced.is_some();
                let sink = Sink::new(refresh, tasks);
                self.built.sinks.push(number);
                // The old key is needed until the old result has been taken back.
                if !is_replacing {
                    self.manifest.sinks.insert(number, is_kept.then(|| sink.key_json().to_owned()));
                }
                sink
            }
        };
        let mut input = self.plan(&refresh.plan, query)?;
        let mut markers = None;
        if let Some((commit, output)) = refresh.sink.commit.as_ref().zip(refresh.output) {
            let mut earlier = self.manifest.layout.iter().flat_map(|layout| &layout.queries);
            let kept = earlier.find(|old| Some(old.sink) == number).and_then(|old| old.markers);
            let own = *markers.insert(self.number_space(&refresh.plan, query)?);
            let space = self.open_space(own, kept, refresh.settings.state_ttl);
            input = self.add(Box::new(Markers::new(refresh, commit, output, space)), vec![input]);
        }
        let open = BTreeSet::from_iter((action == Some(&SinkAction::Renew)).then_some(0));
        self.seeds.open_ports.insert(self.built.nodes.len(), open);
        self.add(Box::new(sink), vec![input]);
        if let Some(number) = number {
            let layout = QueryLayout::of(refresh, query.identities.query, number, &query.lineages);
            self.layout.queries.push(QueryLayout { markers, ..layout });
        }
        Ok(())
    }
}
