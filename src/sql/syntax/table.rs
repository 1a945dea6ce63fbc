//! Parses what declares a table.

use anyhow::Result;

use super::ast::{Column, ColumnSource, Node, Setting, Table};
use super::parser::Parser;
use super::refuse;
use crate::sql::value::{Length, Type};

impl Parser<'_> {
    /// All that follows its name.
    pub fn table_body(&mut self, table: &mut Table) -> Result<()> {
        if self.is("(") {
            self.bracketed(|parser| parser.table_element(table))?;
        }
        while self.table_clause(table)? {}
        Ok(())
    }

    /// Only Paimon's tables have buckets, and these are its options for them.
    fn distribution(&mut self, table: &mut Table) -> Result<()> {
        let at = self.at();
        self.next += 1;
        if self.eat("BY") {
            self.refuse_unsupported("RANGE (")?;
            self.eat("HASH");
            let value = self.bracketed(Parser::identifier)?.join(",");
            table.options.push(Setting { key: "bucket-key".into(), value, at });
        }
        if self.eat("INTO") {
            table.options.push(Setting { key: "bucket".into(), value: self.count()?.to_string(), at });
            self.expect("BUCKETS")?;
        }
        Ok(())
    }

    fn table_clause(&mut self, table: &mut Table) -> Result<bool> {
        if self.is("DISTRIBUTED") {
            return self.distribution(table).map(|()| true);
        }
        match self.choose("COMMENT|PARTITIONED BY|LIKE|FRESHNESS = INTERVAL|REFRESH_MODE =|AS") {
            Some("COMMENT") => drop(self.string()?),
            Some("PARTITIONED BY") => table.partitions = self.column_names()?,
            Some("LIKE") => {
                let model = self.name()?;
                let mut rules = Vec::new();
                if self.eat("(") {
                    while !self.eat(")") {
                        let rule = self.expect("INCLUDING|EXCLUDING|OVERWRITING")?;
                        rules.push((rule.into(), self.expect("ALL|CONSTRAINTS|DISTRIBUTION|PARTITIONS|GENERATED|OPTIONS|WATERMARKS|METADATA")?.into()));
                    }
                }
                table.like = Some((model, rules));
            }
            Some("REFRESH_MODE =") => drop(self.expect("CONTINUOUS|FULL")?),
            Some("AS") => table.query = Some(self.query()?),
            Some(_) => match (self.at(), self.interval()?) {
                (_, Node::Interval(Type::Interval, micros @ 1..)) => table.freshness = Some(micros),
                (at, _) => refuse!(at, "FRESHNESS is a number of seconds, minutes, hours or days"),
            },
            None if self.is("WITH (") => table.options.extend(self.options()?),
            None => return Ok(false),
        }
        Ok(true)
    }

    pub fn table_element(&mut self, table: &mut Table) -> Result<()> {
        let at = self.at();
        self.after("CONSTRAINT", Parser::identifier)?;
        self.refuse_unsupported("UNIQUE (|PERIOD FOR")?;
        if self.eat("PRIMARY KEY") {
            table.key = self.bracketed(Parser::identifier)?;
            self.eat("NOT ENFORCED");
            return Ok(());
        }
        if self.eat("WATERMARK FOR") {
            let column = self.name()?;
            self.expect("AS")?;
            let expression = self.expression()?;
            table.watermark = Some((column, expression));
            return Ok(());
        }
        let name = self.identifier()?;
        let mut is_required = false;
        let mut length = Length::Any;
        let mut source = match self.after("AS", Parser::expression)? {
            Some(expression) => ColumnSource::Computed(expression),
            None => {
                let written = self.data_type()?;
                is_required = written.is_required;
                length = written.length;
                ColumnSource::Physical(written.ty)
            }
        };
        while let Some(words) =
            self.choose("METADATA|PRIMARY KEY NOT ENFORCED|PRIMARY KEY|CONSTRAINT|COMMENT|NOT NULL")
        {
            match (words, &source) {
                ("METADATA", ColumnSource::Physical(ty)) => {
                    let key = self.after("FROM", Parser::string)?.unwrap_or(name.clone());
                    source = ColumnSource::Metadata(ty.clone(), key, self.eat("VIRTUAL"));
                }
                ("COMMENT" | "CONSTRAINT", _) => self.next += 1,
                ("NOT NULL", _) => is_required = true,
                _ => table.key = vec![name.clone()],
            }
        }
        table.columns.push(Column { name, source, length, is_required, at });
        Ok(())
    }
}
