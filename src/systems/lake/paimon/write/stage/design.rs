//! A table's columns as they will be once what is staged has been committed.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::column::{Column, Need, Role};
use super::terms::{Terms, has};
use crate::bad;
use crate::record::schema::{Schema, Schemas, Type};
use crate::record::{MAX_FIELDS, Names, excerpt};
use crate::systems::lake::paimon::meta::{Definition, Engine, Options, options};

/// Paimon's own columns. So is any that starts with `_KEY_`.
const RESERVED: [&str; 5] = ["_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "_ROW_ID", "rowkind"];

/// The old names of columns, each with its new one.
pub type FormerNames = Vec<(String, String)>;

#[derive(Clone)]
pub struct Design {
    /// `None` while there is no table.
    pub stored: Option<Arc<Definition>>,
    pub options: Options,
    pub partition: Vec<String>,
    /// Numbers the `columns`, which only grow in number.
    pub(super) names: Names,
    pub(super) columns: Vec<Column>,
    /// The columns that the table keeps, in their order.
    pub(super) order: Vec<usize>,
    /// Each column that was renamed, and the one that it became.
    pub(super) heirs: Vec<(usize, usize)>,
    /// The job and the source table whose columns it follows.
    pub(super) mirror: Option<String>,
    /// The schema that it followed last.
    followed: Option<Arc<Schema>>,
}

impl Design {
    pub fn new(stored: Option<Arc<Definition>>, terms: &Terms) -> Design {
        let mut design = Design {
            stored: stored.clone(),
            options: terms.options.clone(),
            partition: terms.partition().to_vec(),
            names: Names::default(),
            columns: Vec::new(),
            order: Vec::new(),
            heirs: Vec::new(),
            mirror: None,
            followed: None,
        };
        let Some(definition) = stored else { return design };
        design.options = definition.options.clone();
        design.partition = definition.names_of(&definition.partition);
        design.mirror = definition.options.text(options::MIRROR).map(str::to_owned);
        for (number, field) in definition.fields.iter().enumerate() {
            let placing = [&definition.primary_key, &definition.partition, &definition.bucket_key];
            let is_key = definition.primary_key.contains(&number);
            design.names.add(&field.name, number);
            design.order.push(number);
            design.columns.push(Column {
                name: field.name.clone(),
                stored: Some(field.clone()),
                ty: field.ty.clone(),
                kinds: definition.guessed.get(&field.name).copied(),
                role: if is_key { Role::Plain } else { Role::of(&field.name, &design.options) },
                is_placing: placing.iter().any(|columns| columns.contains(&number)),
                is_required: (field.is_required || is_key) && definition.default_of(number).is_none(),
            });
        }
        design
    }

    pub fn is_mirror(&self) -> bool {
        self.mirror.is_some()
    }

    /// A column that it lacks, in a table with this `key`.
    pub(super) fn new_column(&self, name: &str, key: &[String]) -> Result<Column> {
        if name.trim().is_empty() || name.starts_with("_KEY_") || RESERVED.contains(&name) {
            return Err(bad!(
                "a Paimon table can have no column named \"{}\"; rename the field",
                excerpt(name)
            ));
        }
        if self.columns.len() >= MAX_FIELDS {
            return Err(bad!("the table would have more columns than the limit of {MAX_FIELDS}"));
        }
        let is_key = has(key, name);
        let role = if is_key { Role::Plain } else { Role::of(name, &self.options) };
        Ok(Column::new(name, role, is_key || has(&self.partition, name)))
    }

    pub(super) fn add(&mut self, column: Column) -> usize {
        let number = self.names.add(&column.name, 0);
        self.columns.push(column);
        self.order.push(number);
        number
    }

    /// The column's number. It is added if it is new.
    pub(super) fn number_of(&mut self, name: &str, key: &[String]) -> Result<usize> {
        match self.names.find(name, 0) {
            Some(number) => Ok(number),
            None => Ok(self.add(self.new_column(name, key)?)),
        }
    }

    /// The column that a record's field goes to, after any rename.
    pub(super) fn heir_of(&self, mut number: usize) -> usize {
        while let Some(&(_, heir)) = self.heirs.iter().find(|(old, _)| *old == number) {
            number = heir;
        }
        number
    }

    pub fn meet(&mut self, name: &str, need: &Need, key: &[String]) -> Result<()> {
        let number = self.number_of(name, key)?;
        let number = self.heir_of(number);
        let is_mirror = self.is_mirror();
        let column = &mut self.columns[number];
        ensure!(
            column.widen(need, is_mirror),
            "its column {name} would have to hold both {} and {}; give it one type with ?types=",
            column.ty,
            need.ty
        );
        Ok(())
    }

    /// Hears the schemas of a batch from the job named `job`.
    pub fn declare(&mut self, schemas: &Schemas, job: &str, key: &[String]) -> Result<()> {
        for schema in schemas.iter() {
            let is_followable =
                schema.is_complete && matches!(self.options.engine(), Ok(Engine::Deduplicate));
            let source = format!("{job}:{}.{}", schema.db, schema.table);
            if self.stored.is_none() && self.columns.is_empty() && is_followable && !schema.table.is_empty() {
                self.mirror = Some(source);
            } else if !schema.table.is_empty() && self.mirror != Some(source) {
                self.mirror = None;
            }
            if self.is_mirror() && is_followable && !schema.table.is_empty() {
                self.follow(schema, key)?;
            } else if schema.is_complete {
                // Otherwise the records give the columns their order.
                self.add_declared(schema, key)?;
            }
        }
        Ok(())
    }

    /// A stored column is left as it is, until a value does not fit.
    fn add_declared(&mut self, schema: &Schema, key: &[String]) -> Result<Vec<usize>> {
        let mut numbers = Vec::new();
        for field in &schema.fields {
            let number = self.number_of(&field.name, key)?;
            let is_mirror = self.is_mirror();
            let column = &mut self.columns[number];
            if let Some(declared) = field.ty.as_ref().filter(|_| column.stored.is_none() || is_mirror) {
                // If it cannot widen, each value is checked against what it is.
                _ = column.widen(&Need::declared(&declared.ty), is_mirror);
            }
            numbers.push(number);
        }
        Ok(numbers)
    }

    /// Makes the columns those of `schema`.
    fn follow(&mut self, schema: &Arc<Schema>, key: &[String]) -> Result<()> {
        let before = self.order.clone();
        if let Some((old, name)) = self.renamed_in(schema) {
            let new = self.number_of(name, key)?;
            self.columns[new] = Column { name: name.to_owned(), ..self.columns[old].clone() };
            self.columns[old].stored = None;
            self.heirs.push((old, new));
        }
        let mut order = self.add_declared(schema, key)?;
        self.heirs.retain(|(old, _)| !order.contains(old));
        let is_needed = |column: &Column| column.is_placing || column.role != Role::Plain;
        let needed: Vec<_> =
            before.into_iter().filter(|old| !order.contains(old) && is_needed(&self.columns[*old])).collect();
        order.extend(needed);
        self.order = order;
        self.followed = Some(schema.clone());
        Ok(())
    }

    /// The one column that has another name in `schema`, with its place and its type as they were.
    fn renamed_in<'s>(&self, schema: &'s Schema) -> Option<(usize, &'s str)> {
        let pairs = self.order.iter().zip(&schema.fields);
        let mut differing = pairs.filter(|(old, field)| self.names.find(&field.name, **old) != Some(**old));
        let (&old, field) = differing.next().filter(|_| self.order.len() == schema.fields.len())?;
        let column = &self.columns[old];
        let ty = field.ty.as_ref().map_or(Type::Null, |declared| Need::declared(&declared.ty).ty);
        let is_free = !column.is_placing && column.role == Role::Plain;
        (differing.next().is_none() && is_free && column.ty == ty).then_some((old, &field.name))
    }

    /// The same changes, made to a version of the schema that another writer has stored since.
    pub(super) fn rebased(&self, stored: Arc<Definition>, terms: &Terms, key: &[String]) -> Result<Design> {
        let mut design = Design::new(Some(stored.clone()), terms);
        for column in self.order.iter().map(|&number| &self.columns[number]) {
            let id = column.stored.as_ref().map(|field| field.id);
            match stored.fields.iter().position(|field| Some(field.id) == id) {
                Some(number) => {
                    let is_changed = column.stored.as_ref().is_some_and(|field| field.ty != column.ty);
                    if is_changed || column.kinds.is_some() {
                        design.meet(&stored.fields[number].name, &column.as_need(), key)?;
                    }
                    // The staged records know it by its old name.
                    if design.names.find(&column.name, number).is_none() {
                        let old = design.add(Column::new(&column.name, Role::Plain, false));
                        design.order.pop();
                        design.heirs.push((old, number));
                    }
                }
                // Somebody has dropped it.
                None if id.is_some() => {}
                None => design.meet(&column.name, &column.as_need(), key)?,
            }
        }
        if design.mirror != self.mirror {
            design.mirror = None;
        }
        if let Some(schema) = self.followed.as_ref().filter(|_| design.is_mirror()) {
            design.follow(schema, key)?;
        }
        Ok(design)
    }

    pub fn former_names(&self) -> FormerNames {
        let name = |number: usize| self.columns[number].name.clone();
        self.heirs.iter().map(|&(old, _)| (name(old), name(self.heir_of(old)))).collect()
    }
}
