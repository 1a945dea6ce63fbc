//! What an ALTER TABLE makes of a table's definition, and whether the table's rows read differently then.

use anyhow::{Context, Result, bail};

use super::alter::{Alteration, Edit, Placed, Position};
use super::conversion::Conversion;
use super::create::Element;
use super::table::same_column;
use super::{Column, Table};
use crate::record::excerpt;

/// What an alteration did to the rows that were there.
#[derive(Clone, Default)]
pub struct Outcome {
    /// They may now read differently.
    pub is_rewritten: bool,
    /// The server may have replaced values that no longer fit. Later rows show no sign of that.
    pub is_coerced: bool,
    /// They may now sort differently by their key.
    pub is_reordered: bool,
    /// The key has other columns, or may have other values.
    pub is_rekeyed: bool,
    /// The table had a key, and has none now.
    pub loses_key: bool,
    /// It has a new foreign key that changes its rows.
    pub gains_cascade: bool,
    /// The columns that the table had.
    pub old_columns: Vec<String>,
    /// What became of the columns that are not as they were. Empty if that is unknown.
    pub fates: Vec<(String, Fate)>,
}

#[derive(Clone, PartialEq)]
pub enum Fate {
    /// It is new, and NULL in the rows that were there.
    Added,
    /// It is new, and those rows have a value in it.
    Filled,
    Renamed(String),
    Dropped,
    /// It holds less, and the server has made sure that every value fits.
    Narrowed,
    /// Its values may be others now.
    Converted,
}

impl Fate {
    pub fn changes_rows(&self) -> bool {
        !matches!(self, Fate::Added | Fate::Narrowed)
    }

    /// Whether a row as it is now tells what it was before.
    pub fn is_reversible(&self) -> bool {
        !matches!(self, Fate::Dropped | Fate::Converted)
    }

    pub fn describe(&self, column: &str) -> String {
        match self {
            Fate::Added => format!("the column {column} was added"),
            Fate::Filled => format!("the column {column} was added with a value"),
            Fate::Renamed(name) => format!("the column {column} was renamed to {name}"),
            Fate::Dropped => format!("the column {column} was dropped"),
            Fate::Narrowed | Fate::Converted => format!("the column {column} was redefined"),
        }
    }
}

impl Outcome {
    /// For a change of which nothing is known.
    pub const UNKNOWN: Outcome = Outcome {
        is_rewritten: true,
        is_coerced: false,
        is_reordered: true,
        is_rekeyed: true,
        loses_key: false,
        gains_cascade: false,
        old_columns: Vec::new(),
        fates: Vec::new(),
    };

    /// For a tool that has copied the rows of `old` into `new`. A renamed column looks dropped and added.
    pub fn of_copy(old: &Table, new: &Table) -> Outcome {
        let mut fates = Vec::new();
        for column in &old.columns {
            let fate = match new.column(&column.name) {
                None => Fate::Dropped,
                Some(now) if now.is_generated || now.change_from(column) != Conversion::Harmless => {
                    Fate::Converted
                }
                Some(_) => Fate::Narrowed,
            };
            fates.push((column.name.clone(), fate));
        }
        for column in new.columns.iter().filter(|column| old.column(&column.name).is_none()) {
            fates.push((column.name.clone(), Fate::Filled));
        }
        Outcome { is_rewritten: true, old_columns: old.column_names(), fates, ..Outcome::default() }
    }
}

impl Column {
    /// What the step from `old` to this column does to its values, constraints included.
    fn change_from(&self, old: &Column) -> Conversion {
        let conversion = self.conversion_from(old);
        let replaces_nulls = self.is_not_null && !old.is_not_null;
        let numbers_zeros = self.is_auto_increment && !old.is_auto_increment;
        if conversion == Conversion::Harmless && (replaces_nulls || numbers_zeros) {
            return Conversion::Narrowing;
        }
        conversion
    }
}

impl Table {
    fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// Whether a copy of all of `old`'s rows into this table leaves each under the key that it had.
    pub fn keeps_keys_of(&self, old: &Table) -> bool {
        let is_kept = |name: &String| match (self.column(name), old.column(name)) {
            (Some(new), Some(old)) => new.change_from(old) == Conversion::Harmless,
            _ => false,
        };
        // A copy drops the rows that collide in a unique key.
        let is_no_stricter = |columns: &Vec<String>| {
            old.unique_keys.iter().any(|key| key.columns == *columns) && columns.iter().all(is_kept)
        };
        self.identity() == old.identity()
            && self.identity().iter().all(is_kept)
            && self.unique_keys.iter().all(|key| is_no_stricter(&key.columns))
    }
}

impl Alteration {
    /// As in the server, all edits apply at once, so two columns may swap names. Then columns are added
    /// and moved, in the statement's order.
    pub fn apply(&self, old: &Table, db_charset: Option<String>) -> Result<(Table, Outcome)> {
        let default = if self.converts { db_charset } else { old.charset.clone() };
        let mut new = Table { columns: Vec::new(), charset: self.charset.clone().or(default), ..old.clone() };
        self.edit_indexes(&mut new);
        let mut is_used = vec![false; self.edits.len()];
        // For each old column, its name now.
        let mut new_names = Vec::new();
        for column in &old.columns {
            let found = self.edits.iter().position(|edited| same_column(&edited.name, &column.name));
            let at = new.columns.len();
            if let Some(number) = found {
                is_used[number] = true;
            }
            match found.map(|number| &self.edits[number].edit) {
                Some(Edit::Drop) => {}
                Some(Edit::Rename(name)) => new.columns.push(Column { name: name.clone(), ..column.clone() }),
                Some(Edit::Change(declared)) => new.insert(at, declared)?,
                None => new.columns.push(column.clone()),
            }
            new_names.push(new.columns.get(at).map(|now| now.name.clone()));
        }
        new.rename_in_keys(|name| new_names[old.position(name)?].clone());
        let mut filled = Vec::new();
        for placed in &self.placed {
            if self.place(placed, &mut is_used, &mut new)? {
                filled.push(placed.declared.column.name.clone());
            }
        }
        if let Some((edited, _)) =
            self.edits.iter().zip(is_used).find(|(edited, is_used)| !is_used && !edited.may_be_absent)
        {
            bail!("the table is not known to have the column {}", excerpt(&edited.name));
        }
        for key in &self.keys {
            new.constrain(key)?;
        }
        new.forbid_null_in_key();
        if self.converts {
            for column in &mut new.columns {
                column.convert_to(new.charset.clone());
            }
        }
        let mut outcome = self.outcome(old, &new, &new_names);
        for column in new.columns.iter().filter(|column| !new_names.contains(&Some(column.name.clone()))) {
            // A new column of the primary key cannot be NULL, whatever it declares.
            let is_filled = filled.contains(&column.name) || new.key.contains(&column.name);
            outcome.is_rewritten |= is_filled;
            outcome.fates.push((column.name.clone(), if is_filled { Fate::Filled } else { Fate::Added }));
        }
        Ok((new, outcome))
    }

    fn edit_indexes(&self, table: &mut Table) {
        if self.drops_key {
            table.key.clear();
        }
        table.unique_keys.retain(|key| !self.dropped_indexes.iter().any(|name| same_column(name, &key.name)));
        for key in &mut table.unique_keys {
            if let Some((_, to)) = self.renamed_indexes.iter().find(|(from, _)| same_column(from, &key.name))
            {
                key.name.clone_from(to);
            }
        }
    }

    /// Adds or moves a column. Tells whether it is new, and the rows that are there get a value in it.
    fn place(&self, placed: &Placed, is_used: &mut [bool], new: &mut Table) -> Result<bool> {
        let name = &placed.declared.column.name;
        let mut is_new = placed.edit.is_none();
        let from = match placed.edit {
            Some(edit) if is_used[edit] => new.position(name),
            // MariaDB lets a statement change a column that it adds.
            Some(edit) => match new.position(&self.edits[edit].name) {
                None => return Ok(false),
                found => {
                    is_used[edit] = true;
                    is_new = true;
                    found
                }
            },
            None if new.position(name).is_none() => None,
            None if placed.may_exist => return Ok(false),
            None => bail!("the table is known to have the column {} already", excerpt(name)),
        };
        if let Some(at) = from {
            new.columns.remove(at);
        }
        let to = match &placed.position {
            Position::Unchanged => from.unwrap_or(new.columns.len()),
            Position::First => 0,
            Position::After(other) => {
                1 + new.position(other).with_context(|| {
                    format!("the table is not known to have the column {}", excerpt(other))
                })?
            }
        };
        new.insert(to, &placed.declared)?;
        new.constrain(&Element::Column(placed.declared.clone()))?;
        let gets_default = self.new_defaults.iter().any(|column| same_column(column, name));
        Ok(is_new && (placed.declared.has_value || gets_default))
    }

    /// Compares each old column with the one that `new_names` says it has become.
    fn outcome(&self, old: &Table, new: &Table, new_names: &[Option<String>]) -> Outcome {
        let is_rekeyed = new.identity() != old.identity();
        let mut outcome = Outcome {
            is_reordered: self.drops_key || new.key != old.key,
            is_rekeyed,
            loses_key: is_rekeyed && new.identity().is_empty(),
            gains_cascade: self.adds_cascade(),
            old_columns: old.column_names(),
            ..Outcome::default()
        };
        let mut has_retyped = false;
        for (column, new_name) in old.columns.iter().zip(new_names) {
            let Some(now) = new_name.as_ref().and_then(|name| new.column(name)) else {
                outcome.is_rewritten = true;
                outcome.fates.push((column.name.clone(), Fate::Dropped));
                continue;
            };
            let edit = self.edits.iter().find(|edited| same_column(&edited.name, &column.name));
            let is_converted = edit.is_some() || (self.converts && column.has_charset());
            let change = match edit.map(|edited| &edited.edit) {
                Some(Edit::Change(declared)) if declared.column.is_generated => Conversion::Respelling,
                Some(Edit::Change(declared))
                    if declared.may_be_implicitly_not_null && !column.is_not_null =>
                {
                    Conversion::Narrowing
                }
                _ if !is_converted && now.is_not_null == column.is_not_null => Conversion::Harmless,
                _ => now.change_from(column),
            };
            let is_changed = change != Conversion::Harmless || now.name != column.name;
            outcome.is_rewritten |= is_changed;
            // In strict mode the server would have refused the statement, unless it only numbered rows.
            let is_coerced = change == Conversion::Narrowing
                && (!self.is_strict || now.is_auto_increment != column.is_auto_increment);
            outcome.is_coerced |= is_coerced;
            if is_coerced || change == Conversion::Respelling {
                outcome.fates.push((column.name.clone(), Fate::Converted));
            } else if change == Conversion::Narrowing {
                outcome.fates.push((column.name.clone(), Fate::Narrowed));
            }
            if now.name != column.name {
                outcome.fates.push((column.name.clone(), Fate::Renamed(now.name.clone())));
            }
            outcome.is_rekeyed |= is_changed && old.identity().contains(&column.name);
            outcome.is_reordered |= is_converted && old.key.contains(&column.name);
            has_retyped |= is_converted;
        }
        // An expression may tell apart what reads alike, such as one text in two character sets or collations.
        for column in new.columns.iter().filter(|column| has_retyped && column.is_generated) {
            outcome.is_rewritten = true;
            outcome.fates.push((column.name.clone(), Fate::Converted));
        }
        outcome
    }
}
