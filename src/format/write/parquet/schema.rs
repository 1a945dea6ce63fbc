//! Chooses the columns of Parquet files, and their types. An Avro file gets the same.

use anyhow::{Result, bail, ensure};

use crate::format::avro::Codec;
use crate::format::write::spool::{Spool, place, require_few};
use crate::format::{Format, Options};
use crate::record::schema::exact::Scalar;
use crate::record::schema::{DataType, Field, Guess, Schema, Type};
use crate::record::time::Zone;
use crate::record::{Kind, Names, Record, Value, excerpt, field, same_name};
use crate::{bad, notice};

/// What a folder's files share.
#[derive(Clone, Default)]
pub struct FileSchema {
    /// Every column, the tools' own included. One without a type is text by a guess.
    pub schema: Schema,
    /// Whether the folder takes new columns. One that another program or an earlier release began does.
    pub grows: bool,
    /// The columns that are text only for want of any value. A number must not become text in them.
    pub unset: Vec<String>,
    pub codec: Codec,
    names: Names,
    /// What the user should know of how it was chosen.
    warnings: Vec<String>,
}

/// The cure for a value or a type that a folder's files have no room for.
const NEW_FOLDER: &str = "since its files must all agree, copy them to a new folder with ?types=";

impl FileSchema {
    pub fn new(schema: Schema, grows: bool, unset: Vec<String>) -> FileSchema {
        FileSchema { names: schema.names().collect(), schema, grows, unset, ..FileSchema::default() }
    }

    pub fn warn_of_choices(&self) {
        for warning in &self.warnings {
            notice::warn(warning);
        }
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.schema.fields.iter().map(Field::type_or_text)
    }

    /// Refuses a record that cannot be added to files of this schema. Tells whether those have all its columns.
    pub fn check(
        &self,
        record: &Record,
        options: &Options,
        takes_any_column: bool,
        zone: &Zone,
    ) -> Result<bool> {
        let is_written = |name: &str| {
            options.columns.as_ref().is_none_or(|columns| columns.iter().any(|own| same_name(own, name)))
        };
        let mut has_all = true;
        let mut guess = 0;
        for (name, value) in record.fields().filter(|(name, value)| !value.is_null() && is_written(name)) {
            let Some(at) = column_of(name, record, &self.names, guess) else {
                if !takes_any_column {
                    self.require_room_for(name, options)?;
                }
                has_all = false;
                continue;
            };
            guess = at + 1;
            let field = &self.schema.fields[at];
            let is_unset =
                matches!(value.kind(), Kind::Number | Kind::Bool) && self.unset.contains(&field.name);
            // Another program's column may be unsigned in the file itself.
            let unsigned = field
                .ty
                .as_ref()
                .filter(|ty| self.grows && ty.declared.as_ref().is_some_and(|own| own.is_unsigned));
            if is_unset
                || !fits(value, field.type_or_text(), zone)
                || unsigned.is_some_and(|ty| !ty.holds(value, zone))
            {
                let ty = unsigned.map_or_else(|| format!("{:#}", field.type_or_text()), DataType::to_string);
                let why = if is_unset { ", since it had only NULLs at first" } else { "" };
                return Err(bad!(
                    "\"{name}\" holds \"{}\", and the folder has it as {ty}{why}; {NEW_FOLDER}{name}:TYPE, and write there with the same",
                    excerpt(&*value.text().unwrap_or_default())
                ));
            }
        }
        Ok(has_all)
    }

    /// A reader takes a folder's columns from one of its files, and would not see a new one.
    fn require_room_for(&self, name: &str, options: &Options) -> Result<()> {
        let is_asked_for =
            options.columns.is_some() || options.types.fields().any(|(own, _)| same_name(own.name(), name));
        if self.grows || options.adds_columns || is_asked_for || field::is_metadata(name) {
            return Ok(());
        }
        Err(bad!(
            "the folder's files have no column \"{}\"; add it with ?types={0}:TYPE, allow all new ones with ?new-columns=add, or choose with ?columns=",
            excerpt(name)
        ))
    }
}

/// Another spelling of a column is that column, unless the record has several.
#[inline]
fn column_of(name: &str, record: &Record, names: &Names, guess: usize) -> Option<usize> {
    let is_only_spelling = || record.fields().filter(|(other, _)| same_name(other, name)).count() == 1;
    names.find(name, guess).filter(|&at| names[at] == name || is_only_spelling())
}

/// Whether a column of this type holds the value as it is.
fn fits(value: Value, ty: &Type, zone: &Zone) -> bool {
    match ty {
        // 64 bits of nanoseconds reach from 1677 to 2262.
        Type::Timestamp(7..) | Type::Instant(7..) if !value.is_null() => {
            let text = value.text().unwrap_or_default();
            value.is_text()
                && matches!(ty.scalar(&text, zone), Some(Scalar::Count(nanos)) if i64::try_from(nanos).is_ok())
        }
        _ => ty.holds(value, zone),
    }
}

/// Looks at all records of one commit, to choose the schema of its files.
pub struct Survey<'a> {
    options: &'a Options,
    zone: &'a Zone,
    /// The records' own schema.
    given: Option<&'a Schema>,
    folder: Option<&'a FileSchema>,
    names: Names,
    /// One for each name. The folder's come first.
    columns: Vec<Surveyed>,
    has_records: bool,
}

#[derive(Default)]
struct Surveyed {
    /// The type that the records' schema gives.
    given: Option<DataType>,
    /// The first value that did not fit it.
    misfit: Option<String>,
    guess: Guess,
    has_values: bool,
}

impl<'a> Survey<'a> {
    pub fn new(
        options: &'a Options,
        zone: &'a Zone,
        given: Option<&'a Schema>,
        folder: Option<&'a FileSchema>,
    ) -> Survey<'a> {
        let mut survey = Survey {
            options,
            zone,
            given,
            folder,
            names: Names::default(),
            columns: Vec::new(),
            has_records: false,
        };
        if let Some(folder) = folder {
            survey.names = folder.names.clone();
            survey.columns.resize_with(folder.names.len(), Surveyed::default);
        }
        for name in options.columns.iter().flatten() {
            survey.add(name, 0);
        }
        survey
    }

    fn settled_count(&self) -> usize {
        self.folder.map_or(0, |folder| folder.names.len())
    }

    /// The number of the column `name`. Another spelling of one of the folder's is that one.
    fn add(&mut self, name: &str, guess: usize) -> usize {
        let settled = self.names.find(name, guess).filter(|&at| at < self.settled_count());
        settled.unwrap_or_else(|| self.add_exactly(name, guess))
    }

    fn add_exactly(&mut self, name: &str, guess: usize) -> usize {
        let at = self.names.add(name, guess);
        if at == self.columns.len() {
            let declared = self.options.types.fields().find(|(own, _)| same_name(own.name(), name));
            let given = declared.map(|(_, ty)| ty).or_else(|| self.given?.type_of(name));
            self.columns.push(Surveyed { given: given.cloned(), ..Surveyed::default() });
        }
        at
    }

    pub fn read(&mut self, spool: &Spool) -> Result<()> {
        spool.for_each(|record| {
            self.has_records = true;
            if self.options.columns.is_some() {
                for (at, value) in place(record, &self.names).into_iter().enumerate() {
                    self.note(at, value);
                }
                return Ok(());
            }
            let mut guess = 0;
            for (name, value) in record.fields() {
                let settled =
                    column_of(name, record, &self.names, guess).filter(|&at| at < self.settled_count());
                let at = settled.unwrap_or_else(|| self.add_exactly(name, guess));
                self.note(at, value);
                guess = at + 1;
            }
            require_few(&self.names)
        })
    }

    #[inline]
    fn note(&mut self, at: usize, value: Value) {
        let is_settled = at < self.settled_count();
        let column = &mut self.columns[at];
        column.has_values |= !value.is_null();
        if is_settled {
            return;
        }
        column.guess.note(value);
        if column.misfit.is_none()
            && column.given.as_ref().is_some_and(|given| !fits(value, &given.ty, self.zone))
        {
            column.misfit = Some(excerpt(&*value.text().unwrap_or_default()));
        }
    }

    pub fn finish(mut self) -> Result<FileSchema> {
        let options = self.options;
        if options.columns.is_none() {
            let given = self.given.filter(|_| !self.has_records);
            for name in given.into_iter().flat_map(Schema::names) {
                self.add(name, 0);
            }
            // So a column can be declared before its first value comes.
            for (column, _) in options.types.fields() {
                if self.names.find(column.name(), 0).is_none() {
                    self.add(column.name(), 0);
                }
            }
        }
        let mut schema = Schema { is_complete: true, ..Schema::default() };
        let mut warnings = Vec::new();
        let format = if options.format == Some(Format::Avro) { "Avro" } else { "Parquet" };
        let mut unset = self.folder.map_or(Vec::new(), |folder| folder.unset.clone());
        unset.retain(|name| self.names.find(name, 0).is_none_or(|at| !self.columns[at].has_values));
        if let Some(folder) = self.folder {
            require_declared_alike(folder, options)?;
            schema = folder.schema.clone();
        } else if let Some(given) = self.given {
            schema.key.clone_from(&given.key);
        }
        for (name, column) in self.names.iter().zip(&self.columns).skip(self.settled_count()) {
            let is_declared = options.types.fields().any(|(own, _)| same_name(own.name(), name));
            if self.folder.is_some() {
                if !column.has_values && !is_declared {
                    continue;
                }
                warnings.push(format!(
                    "the column \"{}\" is new to the folder; a reader sees it only if it merges the files' schemas, as with DuckDB's union_by_name",
                    excerpt(name)
                ));
            }
            let ty = column.chosen_type(name, is_declared, format, &mut warnings)?;
            if ty.is_none() && !column.has_values {
                unset.push(name.clone());
            }
            schema.fields.push(Field { name: name.clone(), ty });
        }
        let grows = self.folder.is_some_and(|folder| folder.grows);
        let codec = options.codec.unwrap_or_default();
        Ok(FileSchema { warnings, codec, ..FileSchema::new(schema, grows, unset) })
    }
}

impl Surveyed {
    fn chosen_type(
        &self,
        name: &str,
        is_declared: bool,
        format: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Option<DataType>> {
        let guessed = self.guess.ty();
        match (&self.given, &self.misfit) {
            (Some(given), None) => return Ok(Some(given.clone())),
            (Some(given), Some(misfit)) if is_declared => {
                bail!(
                    "\"{name}\" holds \"{misfit}\", which {format}'s {:#} cannot; give it another type in ?types=",
                    given.ty
                )
            }
            (Some(given), Some(misfit)) => warnings.push(format!(
                "\"{name}\" holds \"{misfit}\", which {format}'s {:#} cannot, so the column is written as {guessed:#}; ?types= can choose its type",
                given.ty
            )),
            (None, _) => {}
        }
        Ok((guessed != Type::Text).then(|| guessed.into()))
    }
}

fn require_declared_alike(folder: &FileSchema, options: &Options) -> Result<()> {
    for (column, declared) in options.types.fields() {
        let Some(stored) = folder.schema.field(column.name()).map(Field::type_or_text) else { continue };
        ensure!(
            stored.widened(&declared.ty) == *stored && (*stored == Type::Text) == (declared.ty == Type::Text),
            "the folder has \"{}\" as {stored:#}, not as {:#}; {NEW_FOLDER}, and write there",
            column.name(),
            declared.ty
        );
    }
    Ok(())
}
