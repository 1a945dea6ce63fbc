//! Decides what DDL means for a captured table's rows: nothing, a new reading, or a gap to warn of.

use std::collections::BTreeMap;

use super::hiding::Cover;
use super::ledger::{Ledger, Stage};
use super::{OnDdl, Options};
use crate::record::{excerpt, same_name};
use crate::systems::mysql::binlog::schema::{Effect, Fate, Name, Outcome};

/// A way in which the output may now differ from a table.
#[derive(Clone, Copy)]
pub enum Gap {
    MovedRows,
    ChangedValues,
    /// Rows may now share a key.
    LostKey,
    /// A foreign key will change rows, and the server will not log that.
    Cascade,
}

/// What one statement did to the captured tables, beyond their stages.
#[derive(Default)]
pub struct Followed {
    /// Those that are now empty, or gone.
    pub emptied: Vec<Name>,
    pub gaps: Vec<(Name, Gap)>,
    /// What the capture must not pass without being told how.
    pub refusal: Option<String>,
}

/// What an alteration means for the rows that are out.
struct Change {
    cause: String,
    is_reversible: bool,
    only_drops: bool,
}

/// For each name that a statement's renames touch, the name that its table had before.
type Origins<'a> = BTreeMap<&'a Name, Option<&'a Name>>;

/// Whether `name` is what gh-ost or pt-online-schema-change calls a copy of `table`, with one of `endings`.
fn is_copy(name: &Name, table: &Name, endings: &[&str]) -> bool {
    let rest = name
        .table
        .strip_prefix('_')
        .and_then(|rest| rest.trim_start_matches('_').strip_prefix(table.table.trim_start_matches('_')));
    name.db == table.db && rest.is_some_and(|rest| endings.iter().any(|ending| rest.ends_with(ending)))
}

fn dropped_by(outcome: &Outcome) -> impl Iterator<Item = &String> {
    outcome.fates.iter().filter(|(_, fate)| *fate == Fate::Dropped).map(|(column, _)| column)
}

impl Ledger {
    /// Follows what one statement did.
    pub fn follow(&mut self, effects: &[Effect], options: &Options) -> Followed {
        let mut followed = Followed::default();
        let mut origins = Origins::new();
        for effect in effects {
            match effect {
                Effect::Renamed(from, to) => {
                    let origin = origins.insert(from, None).unwrap_or(Some(from));
                    origins.insert(to, origin);
                }
                _ if !options.tables.has(effect.name()) => {}
                Effect::Created(name) => {
                    self.set(name, Some(Stage::Streaming));
                    if self.has_cascade(name) {
                        followed.gaps.push((name.clone(), Gap::Cascade));
                    }
                }
                Effect::Emptied(name) | Effect::Dropped(name) => {
                    self.set(name, matches!(effect, Effect::Emptied(_)).then_some(Stage::Streaming));
                    self.dropped.remove(name);
                    followed.emptied.push(name.clone());
                }
                Effect::Altered(name, outcome) => self.alter(name, outcome.clone(), options, &mut followed),
                Effect::Obscured(name, _) => {
                    let outcome = Outcome { is_rewritten: true, ..Outcome::default() };
                    self.alter(name, outcome, options, &mut followed)
                }
                Effect::Replaced(name) => {
                    if options.can_reload() || self.stages.get(name) == Some(&Stage::Load) {
                        self.reload(name);
                    } else {
                        followed.gaps.push((name.clone(), Gap::MovedRows));
                    }
                }
            }
        }
        if !origins.is_empty() {
            self.rename(&origins, options, &mut followed);
        }
        if options.on_ddl == Some(OnDdl::Stop)
            && let Some((name, _)) = followed.gaps.iter().find(|(_, gap)| matches!(gap, Gap::MovedRows))
        {
            followed.refusal.get_or_insert(format!("rows were moved into or out of {name}"));
        }
        followed
    }

    pub fn has_cascade(&self, name: &Name) -> bool {
        self.catalog.known(name).is_some_and(|table| table.has_cascade)
    }

    fn alter(&mut self, name: &Name, mut outcome: Outcome, options: &Options, followed: &mut Followed) {
        let tables = &options.tables;
        // No record shows what becomes of an excluded column.
        for (column, fate) in &mut outcome.fates {
            if tables.hiding.cover(tables.names_of(name), column) == Some(Cover::Excluded) {
                *fate = Fate::Narrowed;
            }
        }
        for (is_so, gap) in [(outcome.loses_key, Gap::LostKey), (outcome.gains_cascade, Gap::Cascade)] {
            if is_so {
                followed.gaps.push((name.clone(), gap));
            }
        }
        let is_unread = self.stages.get(name) == Some(&Stage::Reload) && !self.is_begun(name);
        let has_rows_out = self.has_output(name) && !is_unread;
        let is_carried = options.snapshots() && matches!(options.on_ddl, None | Some(OnDdl::Reload));
        if has_rows_out && is_carried && self.is_for_mirror && outcome.is_rewritten {
            return if outcome.is_rekeyed { self.reload(name) } else { self.set(name, Some(Stage::Refresh)) };
        }
        match self.change_of(name, &outcome, options).filter(|_| has_rows_out) {
            Some(change) if options.on_ddl == Some(OnDdl::Stop) => followed.refusal = Some(change.cause),
            Some(change) if is_carried => return self.carry(name, change, &outcome, options, followed),
            // With --on-ddl ignore, a new column or type is expected to show only in later records.
            Some(_) if outcome.is_coerced || options.reloads() => {
                followed.gaps.push((name.clone(), Gap::ChangedValues))
            }
            None if has_rows_out && self.is_for_mirror && outcome.is_rewritten && options.reloads() => {
                followed.gaps.push((name.clone(), Gap::ChangedValues))
            }
            _ => {}
        }
        if outcome.is_reordered {
            self.restart_reading(name);
        }
    }

    /// How an alteration has changed the rows, if it has.
    fn change_of(&self, name: &Name, outcome: &Outcome, options: &Options) -> Option<Change> {
        if outcome.fates.is_empty() {
            let cause = format!("{name} was altered or replaced");
            return outcome.is_rewritten.then_some(Change { cause, is_reversible: false, only_drops: false });
        }
        let earlier = self.dropped.get(name).into_iter().flatten();
        let dropped: Vec<_> = earlier.chain(dropped_by(outcome)).collect();
        // A TRUNCATE would cost every reader its history, for a column that most do not use. One that does stops at
        // it, and a key still finds the row without it.
        let passes_drops = options.on_ddl.is_none()
            && options.reloads()
            && self.catalog.known(name).is_some_and(|table| !table.key.is_empty());
        let mut causes = Vec::new();
        let mut is_reversible = !outcome.is_rekeyed;
        let mut only_drops = !outcome.is_rekeyed;
        for (column, fate) in &outcome.fates {
            let new_name = if let Fate::Renamed(new) = fate { new } else { column };
            // The output's rows still have a dropped column's values, which a new one of that name does not tell.
            let is_dropped = *fate == Fate::Dropped;
            let returns = !is_dropped && dropped.iter().any(|own| same_name(own, new_name));
            if fate.changes_rows() || returns {
                causes.push(fate.describe(&excerpt(column)));
                is_reversible &= (fate.is_reversible() || (is_dropped && passes_drops)) && !returns;
                only_drops &= is_dropped;
            }
        }
        let cause = format!("in {name}, {}", causes.join(", and "));
        (!causes.is_empty()).then_some(Change { cause, is_reversible, only_drops })
    }

    /// Brings the output's rows in line, so that each later retraction takes back a row that was written.
    fn carry(
        &mut self,
        name: &Name,
        change: Change,
        outcome: &Outcome,
        options: &Options,
        followed: &mut Followed,
    ) {
        let is_begun = self.is_begun(name);
        // A refresh by upserts leaves no known shape behind.
        let has_known_shapes = self.stages[name] != Stage::Refresh || self.shapes.contains_key(name);
        if change.is_reversible && has_known_shapes && !(is_begun && outcome.is_reordered) {
            let mut shapes = self.shapes.remove(name).unwrap_or_default();
            shapes.follow(outcome, is_begun);
            if !is_begun {
                self.set(name, Some(Stage::Refresh));
            }
            self.shapes.insert(name.clone(), shapes);
            self.note_drops(name, outcome);
        } else if options.reloads() {
            self.reload(name);
            self.causes.insert(name.clone(), change.cause);
        } else if change.only_drops && !outcome.is_reordered {
            // Whoever needs the column stops at it, and to all others the rows are as they were.
            self.note_drops(name, outcome);
        } else {
            followed.refusal = Some(change.cause);
        }
    }

    fn note_drops(&mut self, name: &Name, outcome: &Outcome) {
        for column in dropped_by(outcome) {
            self.dropped.entry(name.clone()).or_default().push(column.clone());
        }
    }

    /// A table's keys sort otherwise now, so nothing tells which of them a reading has sent.
    fn restart_reading(&mut self, name: &Name) {
        if !self.is_begun(name) {
            self.progress.take_if(|progress| progress.name == *name);
        } else if self.stages.get(name) == Some(&Stage::Refresh) && !self.shapes.contains_key(name) {
            self.set(name, Some(Stage::Refresh));
        } else {
            self.reload(name);
        }
    }

    fn rename(&mut self, origins: &Origins, options: &Options, followed: &mut Followed) {
        let before = self.stages.clone();
        let is_whole = |name| matches!(before.get(name), Some(Stage::Streaming | Stage::Refresh));
        for (&name, &origin) in origins {
            if !options.tables.has(name) || origin == Some(name) {
                continue;
            }
            let Some(origin) = origin else {
                if options.can_reload() {
                    if self.has_output(name) {
                        followed.emptied.push(name.clone());
                    }
                    self.set(name, None);
                } else {
                    self.set(name, self.has_output(name).then_some(Stage::Left));
                }
                continue;
            };
            if self.has_cascade(name) && !before.contains_key(origin) {
                followed.gaps.push((name.clone(), Gap::Cascade));
            }
            if is_copy(origin, name, &["_gho", "_new"]) && before.contains_key(name) {
                if self.stages.get(name) == Some(&Stage::Left) {
                    self.stages.insert(name.clone(), Stage::Streaming);
                }
                let copied = self.copied_by_tool(origin, name, origins);
                let outcome = Outcome {
                    is_rewritten: true,
                    is_reordered: self.is_being_read(name),
                    is_rekeyed: copied.is_none(),
                    ..copied.unwrap_or_default()
                };
                self.alter(name, outcome, options, followed);
            } else if is_copy(name, origin, &["_del", "_old"]) {
                self.set(name, Some(Stage::Streaming));
            } else if options.can_reload() || (options.snapshots() && !is_whole(origin) && !is_whole(name)) {
                self.reload(name);
            } else {
                self.set(name, Some(Stage::Streaming));
                followed.gaps.push((name.clone(), Gap::MovedRows));
            }
        }
    }

    /// How `shadow`, which has just become `name`, differs from the table that it replaces, if it has the same keys.
    ///
    /// Its name is no proof, since people fill such tables by hand too. gh-ost keeps a changelog table while
    /// it copies, and pt-online-schema-change feeds its copy by triggers.
    fn copied_by_tool(&self, shadow: &Name, name: &Name, origins: &Origins) -> Option<Outcome> {
        let is_tools = self.catalog.tables.keys().any(|other| is_copy(other, name, &["_ghc"]))
            || self.catalog.programs.is_fed_by_trigger(shadow);
        let retired = origins.iter().find(|(_, origin)| **origin == Some(name)).map(|(retired, _)| *retired);
        let old = self.catalog.known(retired?)?;
        let new = self.catalog.known(name)?;
        (is_tools && new.keeps_keys_of(old)).then(|| Outcome::of_copy(old, new))
    }
}
