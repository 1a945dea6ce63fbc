//! The schema of a query's result, as its sink is told it.

use super::refresh::Refresh;
use crate::record::schema::{DataType, Declared, Field, Schema, Schemas, Type};
use crate::sql::connect::ID;
use crate::sql::connect::Style;
use crate::sql::value::Length;

/// Flink spells STRING as a VARCHAR of this length.
const UNLIMITED: usize = i32::MAX as usize;

impl Refresh {
    pub fn schemas(&self) -> Schemas {
        if matches!(self.sink.style, Style::Print(_)) {
            return Schemas::default();
        }
        let mut fields = Vec::new();
        for field in self.fields() {
            let length = self.lengths.iter().find(|(name, _)| *name == field.name);
            let ty = self.written_type(&field.ty, length.map_or(&Length::Any, |(_, length)| length));
            fields.push(Field { name: field.name.clone(), ty });
        }
        let mut key: Vec<String> =
            self.key.iter().flatten().filter_map(|&at| Some(fields.get(at)?.name.clone())).collect();
        if self.needs_ids() {
            fields.push(Field::new(ID, Type::Text));
            key = vec![ID.to_owned()];
        }
        Schema { key, ..Schema::complete(fields) }.into()
    }

    fn written_type(&self, ty: &Type, length: &Length) -> Option<DataType> {
        let sized = |name, size: usize| Some(Declared::new(name, &[size as u64]).into());
        match (ty, length) {
            _ if has_no_column_type(ty) => None,
            _ if ty.has_items() && self.sink.csv_lists.is_some() => Some(Type::Text.into()),
            // A key is not padded on its way to a sink, so CHAR too says only how long a value may be.
            (Type::Text, &(Length::AtMost(size) | Length::Exactly(size))) if size < UNLIMITED => {
                sized("varchar", size)
            }
            (Type::Binary, &(Length::AtMost(size) | Length::Exactly(size))) if size < UNLIMITED => {
                sized("varbinary", size)
            }
            _ => Some(ty.clone().into()),
        }
    }
}

/// Only expressions have these types, and no file or database.
fn has_no_column_type(ty: &Type) -> bool {
    match ty {
        Type::Null | Type::Months | Type::Interval => true,
        Type::Array(element) => has_no_column_type(element),
        Type::Map(pair) => has_no_column_type(&pair.0) || has_no_column_type(&pair.1),
        Type::Row(fields) => fields.iter().any(|(_, ty)| has_no_column_type(ty)),
        _ => false,
    }
}
