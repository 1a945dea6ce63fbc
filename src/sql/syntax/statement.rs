//! Parses a script's statements.

use anyhow::Result;

use super::ast::{Column, ColumnSource, Insert, Node, Setting, Statement, Table};
use super::lexer::Kind;
use super::parser::Parser;
use super::refuse;
use crate::sql::value::Length;
use crate::sql::value::Type;

impl Parser<'_> {
    pub fn script(mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while self.peek(0).kind != Kind::End {
            if !self.eat(";") {
                self.statement(&mut statements)?;
                self.end_statement()?;
            }
        }
        Ok(statements)
    }

    fn end_statement(&mut self) -> Result<()> {
        self.depth = 0;
        if self.peek(0).kind == Kind::End { Ok(()) } else { self.expect(";").map(drop) }
    }

    /// All of a script's inserts run together, so a statement set adds nothing.
    fn statement(&mut self, out: &mut Vec<Statement>) -> Result<()> {
        let start = self.next;
        let at = self.at();
        if self.eat("EXECUTE STATEMENT SET BEGIN|STATEMENT SET BEGIN|BEGIN STATEMENT SET ;") {
            while !self.eat("END") {
                self.eat("EXECUTE");
                out.push(self.insert()?);
                self.end_statement()?;
            }
        } else if self.eat("EXPLAIN PLAN FOR|EXPLAIN") {
            let mut explained = Vec::new();
            while self.eat("ESTIMATED_COST|CHANGELOG_MODE|,") {}
            self.nested(|parser| parser.statement(&mut explained))?;
            out.push(Statement::Explain(explained));
        } else if self.eat("SET") {
            out.push(Statement::Set(self.setting()?));
        } else if self.eat("USE CATALOG") {
            out.push(Statement::UseCatalog(self.name()?));
        } else if self.eat("USE") {
            out.push(Statement::UseDatabase(self.name()?));
        } else if self.eat("DROP TABLE|DROP TEMPORARY TABLE|DROP VIEW|DROP TEMPORARY VIEW") {
            self.eat("IF EXISTS");
            out.push(Statement::Drop(self.name()?));
        } else if self.eat("CREATE") {
            out.extend(self.create(start)?);
        } else if self.eat("EXECUTE") || self.is("INSERT") {
            out.push(self.insert()?);
        } else if self.is("SELECT|WITH|VALUES|(") {
            out.push(Statement::Insert(
                Insert { table: None, columns: Vec::new(), query: self.query()? }.into(),
            ));
        } else if self.peek(0).kind == Kind::Word {
            refuse!(at, "the statement {} is not supported", self.take().to_uppercase());
        } else {
            return Err(self.expected("a statement"));
        }
        Ok(())
    }

    fn insert(&mut self) -> Result<Statement> {
        self.refuse_unsupported("INSERT OVERWRITE")?;
        self.expect("INSERT INTO")?;
        let table = Some(self.name()?);
        self.refuse_unsupported("PARTITION (")?;
        Ok(Statement::Insert(Insert { table, columns: self.column_names()?, query: self.query()? }.into()))
    }

    /// `'key' = 'value'`. Older scripts leave out the quotes.
    fn setting(&mut self) -> Result<Setting> {
        let at = self.at();
        let side = |parser: &mut Self| {
            let start = parser.next;
            while !parser.is("=|,|;|)") && parser.peek(0).kind != Kind::End {
                if parser.peek(0).kind == Kind::Text {
                    return parser.string();
                }
                parser.next += 1;
            }
            Ok(parser.text_since(start))
        };
        let key = side(self)?;
        self.expect("=")?;
        let value = side(self)?;
        Ok(Setting { key: key.trim().to_owned(), value, at })
    }

    fn options(&mut self) -> Result<Vec<Setting>> {
        Ok(self.after("WITH", |parser| parser.bracketed(Parser::setting))?.unwrap_or_default())
    }

    fn create(&mut self, start: usize) -> Result<Option<Statement>> {
        self.eat("OR REPLACE|OR ALTER");
        let is_temporary = self.eat("TEMPORARY");
        let at = self.at();
        let Some(kind) = self.choose("TABLE|MATERIALIZED TABLE|VIEW|CATALOG|DATABASE") else {
            refuse!(at, "CREATE {} is not supported", self.take().to_uppercase())
        };
        let may_exist = self.eat("IF NOT EXISTS");
        if kind == "VIEW" {
            return Ok(Some(Statement::CreateView(self.view(Parser::query)?.into())));
        }
        let name = self.name()?;
        if kind == "CATALOG" || kind == "DATABASE" {
            let options = self.after("COMMENT", Parser::string).and_then(|_| self.options())?;
            return Ok((kind == "CATALOG").then_some(Statement::CreateCatalog(name, options)));
        }
        let mut table = Table { may_exist, is_temporary, ..Table::named(name) };
        if self.is("(") {
            self.bracketed(|parser| parser.table_element(&mut table))?;
        }
        while self.table_clause(&mut table)? {}
        if kind != "TABLE" && table.query.is_none() {
            return Err(self.expected("AS"));
        }
        table.text = self.text_since(start);
        Ok(Some(Statement::CreateTable(table.into())))
    }

    fn table_clause(&mut self, table: &mut Table) -> Result<bool> {
        self.refuse_unsupported("DISTRIBUTED")?;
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
            None if self.is("WITH (") => table.options = self.options()?,
            None => return Ok(false),
        }
        Ok(true)
    }

    fn table_element(&mut self, table: &mut Table) -> Result<()> {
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
