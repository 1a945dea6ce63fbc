//! Parses types and intervals.

use anyhow::Result;

use super::ast::Node;
use super::lexer::Kind;
use super::parser::Parser;
use super::{At, refuse};
use crate::record::MAX_RECORD_BYTES;
use crate::sql::value::time::{DAY, HOUR, MILLI, MINUTE, SECOND};
use crate::sql::value::{Length, Type, decimal};

/// A unit of time, as an interval of one.
pub fn unit(word: &str) -> Option<(Type, i64)> {
    Some(match word.to_uppercase().trim_start_matches("SQL_TSI_").trim_end_matches('S') {
        "YEAR" => (Type::Months, 12),
        "QUARTER" => (Type::Months, 3),
        "MONTH" => (Type::Months, 1),
        "WEEK" => (Type::Interval, 7 * DAY),
        "DAY" => (Type::Interval, DAY),
        "HOUR" => (Type::Interval, HOUR),
        "MINUTE" => (Type::Interval, MINUTE),
        "SECOND" => (Type::Interval, SECOND),
        "MILLISECOND" => (Type::Interval, MILLI),
        _ => return None,
    })
}

/// As in Flink's own rows, it maps each element to its count.
pub fn multiset_of(element: Type) -> Type {
    Type::Map((element, Type::INT).into())
}

/// A type as it is written.
pub struct DataType {
    pub ty: Type,
    pub length: Length,
    /// Whether it is NOT NULL.
    pub is_required: bool,
}

impl Parser<'_> {
    fn sizes(&mut self) -> Result<Vec<u64>> {
        if self.is("(") { self.bracketed(Parser::count) } else { Ok(Vec::new()) }
    }

    pub fn data_type(&mut self) -> Result<DataType> {
        let (mut ty, mut length) = self.nested(Parser::plain_type)?;
        while let Some(kind) = self.choose("ARRAY|MULTISET") {
            self.deepen()?;
            if kind == "ARRAY" {
                ty = Type::Array(ty.into());
                length = Length::of_items(vec![length]);
            } else {
                ty = multiset_of(ty);
                length = Length::Any;
            }
        }
        Ok(DataType { ty, length, is_required: self.choose("NOT NULL|NULL") == Some("NOT NULL") })
    }

    pub fn signature(&mut self) -> Result<(String, Option<Type>)> {
        let name = self.identifier()?;
        let at = self.at();
        let ty = if self.peek(0).kind == Kind::End {
            None
        } else if self.eat("TABLE") {
            Some(Type::Array(self.list_type("ROW", at)?.0.into()))
        } else {
            Some(self.data_type()?.ty)
        };
        Ok((name, ty))
    }

    /// What follows ARRAY, MAP or ROW.
    fn list_type(&mut self, name: &str, at: At) -> Result<(Type, Length)> {
        let close = if self.expect("<|(")? == "<" { ">" } else { ")" };
        let mut lengths = Vec::new();
        let items = self.list(|parser| {
            let field = if name == "ROW" { parser.identifier()? } else { String::new() };
            let item = parser.data_type()?;
            // A field's description.
            if parser.peek(0).kind == Kind::Text {
                parser.next += 1;
            }
            lengths.push(item.length);
            Ok((field, item.ty))
        })?;
        self.expect(close)?;
        let ty = match (name, &items[..]) {
            ("ARRAY", [element]) => Type::Array(element.1.clone().into()),
            ("MAP", [key, value]) => Type::Map((key.1.clone(), value.1.clone()).into()),
            ("MULTISET", [element]) => return Ok((multiset_of(element.1.clone()), Length::Any)),
            ("ROW", _) => Type::Row(items.into()),
            _ => refuse!(at, "ARRAY and MULTISET take one type, and MAP two"),
        };
        Ok((ty, Length::of_items(lengths)))
    }

    fn plain_type(&mut self) -> Result<(Type, Length)> {
        let at = self.at();
        let name = self.identifier()?.to_uppercase();
        if matches!(&*name, "ARRAY" | "MAP" | "MULTISET" | "ROW") {
            return self.list_type(&name, at);
        }
        let is_varying = self.choose("PRECISION|VARYING") == Some("VARYING") || name.starts_with("VAR");
        let sizes = self.sizes()?;
        let is_zoned = self.choose("WITH LOCAL TIME ZONE|WITHOUT TIME ZONE") == Some("WITH LOCAL TIME ZONE");
        let size = |at: usize, default: u8| sizes.get(at).map_or(default, |&size| size.min(255) as u8);
        let ty = match &*name {
            "BOOLEAN" => Type::Boolean,
            "TINYINT" => Type::Int(8),
            "SMALLINT" => Type::Int(16),
            "INT" | "INTEGER" => Type::INT,
            "BIGINT" => Type::BIGINT,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => Type::Double,
            "DECIMAL" | "DEC" | "NUMERIC" if (1..=38).contains(&size(0, 10)) && size(1, 0) <= size(0, 10) => {
                Type::Decimal(size(0, 10), size(1, 0))
            }
            "DECIMAL" | "DEC" | "NUMERIC" => {
                refuse!(at, "a DECIMAL has 1 to 38 digits, and no more of them behind the point")
            }
            "STRING" | "VARCHAR" | "CHAR" | "CHARACTER" => Type::Text,
            "BYTES" | "BINARY" | "VARBINARY" => Type::Binary,
            "DATE" => Type::Date,
            "TIME" | "TIMESTAMP" | "TIMESTAMP_LTZ" if size(0, 0) > 9 => {
                refuse!(at, "a time has at most 9 digits of a second")
            }
            "TIME" => Type::Time(size(0, 0)),
            "TIMESTAMP" if !is_zoned => Type::Timestamp(size(0, 6)),
            "TIMESTAMP" | "TIMESTAMP_LTZ" => Type::Instant(size(0, 6)),
            _ => refuse!(at, "the type {name} is not supported"),
        };
        if !matches!(&*name, "CHAR" | "CHARACTER" | "VARCHAR" | "BINARY" | "VARBINARY") {
            return Ok((ty, Length::Any));
        }
        let length = match sizes.first().map(|&len| len as usize) {
            // No record holds so much, and `VARCHAR(2147483647)` is how Flink spells STRING.
            None | Some(MAX_RECORD_BYTES..) if is_varying => Length::Any,
            Some(len) if is_varying => Length::AtMost(len),
            Some(MAX_RECORD_BYTES..) => {
                refuse!(at, "this {name} is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20)
            }
            len => Length::Exactly(len.unwrap_or(1)),
        };
        Ok((ty, length))
    }

    /// What follows INTERVAL: `'5' MINUTE`, `'1 12:30' DAY TO MINUTE`, `'1-6' YEAR TO MONTH`.
    pub fn interval(&mut self) -> Result<Node> {
        let at = self.at();
        let is_negated = self.eat("-");
        let text = if self.peek(0).kind == Kind::Number { self.take() } else { self.string()? };
        let Some((ty, first)) = unit(&self.peek(0).text) else {
            return Err(self.expected("a unit such as MINUTE"));
        };
        self.next += 1;
        self.sizes()?;
        if self.eat("TO") {
            self.identifier().and_then(|_| self.sizes())?;
        }
        let (digits, is_negative) =
            text.trim().strip_prefix('-').map_or((text.trim(), is_negated), |digits| (digits, !is_negated));
        let smaller = if ty == Type::Months { &[1][..] } else { &[HOUR, MINUTE, SECOND] };
        let mut units = [first].into_iter().chain(smaller.iter().copied().filter(|&unit| unit < first));
        let part =
            |part: &str| decimal::shifted(decimal::parse(part, 6)?.checked_mul(units.next()?.into())?, -6);
        let total =
            digits.split([' ', ':', '-']).map(part).try_fold(0_i128, |total, part| total.checked_add(part?));
        match total.filter(|total| *total < 1 << 58) {
            Some(total) => Ok(Node::Interval(ty, if is_negative { -total } else { total } as i64)),
            None => refuse!(at, "'{text}' is not an interval of that unit"),
        }
    }
}
