//! Parses the FROM clause.

use anyhow::Result;

use super::ast::{Ast, Call, From, JoinKind, JoinOn, Name, Node, Source, TableUse};
use super::lexer::Kind;
use super::parser::Parser;
use super::{At, refuse};

const JOINS: &str = "JOIN|INNER JOIN|CROSS JOIN|LEFT JOIN|LEFT OUTER JOIN|RIGHT JOIN|RIGHT OUTER JOIN|FULL JOIN|FULL OUTER JOIN";
const WINDOWS: &str = "TUMBLE (|HOP (|CUMULATE (|SESSION (";

fn unnamed(source: Source, at: At) -> From {
    From { source, alias: None, columns: Vec::new(), at }
}

impl Parser<'_> {
    /// A comma binds less tightly than JOIN.
    pub fn joins(&mut self) -> Result<From> {
        let mut left = self.explicit_joins()?;
        while let (at, true) = (self.at(), self.eat(",")) {
            self.deepen()?;
            let sides = [left, self.explicit_joins()?].into();
            left = unnamed(Source::Join { kind: JoinKind::Inner, sides, on: JoinOn::Nothing }, at);
        }
        Ok(left)
    }

    fn explicit_joins(&mut self) -> Result<From> {
        let mut left = self.source()?;
        while self.is(JOINS) || self.is("NATURAL") {
            let at = self.at();
            let is_natural = self.eat("NATURAL");
            let words = self.expect(JOINS)?;
            let kinds = [("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right), ("FULL", JoinKind::Full)];
            let kind = kinds
                .iter()
                .find(|(word, _)| words.starts_with(word))
                .map_or(JoinKind::Inner, |found| found.1);
            self.deepen()?;
            let right = self.source()?;
            let on = if is_natural {
                JoinOn::Natural
            } else if self.eat("ON") {
                JoinOn::Condition(self.expression()?)
            } else if self.eat("USING") {
                JoinOn::Using(self.bracketed(Parser::identifier)?)
            } else if words == "CROSS JOIN" {
                JoinOn::Nothing
            } else {
                return Err(self.expected("ON or USING"));
            };
            left = unnamed(Source::Join { kind, sides: [left, right].into(), on }, at);
        }
        Ok(left)
    }

    fn source(&mut self) -> Result<From> {
        let at = self.at();
        let is_lateral = self.eat("LATERAL");
        let source = if self.eat("UNNEST (") {
            let list = self.expression()?;
            self.expect(")")?;
            Source::Unnest { list, is_numbered: self.eat("WITH ORDINALITY") }
        } else if self.eat("TABLE (") {
            let source = match self.choose(WINDOWS) {
                Some(function) => self.window(function)?,
                None => Source::Unnest { list: self.expression()?, is_numbered: false },
            };
            self.expect(")")?;
            source
        } else if let Some(function) = self.choose(WINDOWS) {
            self.window(function)?
        } else if self.is_query_next() {
            let query = self.bracketed_query()?.into();
            if is_lateral { Source::Lateral(query) } else { Source::Query(query) }
        } else if self.eat("(") {
            return self.nested(Parser::joins).and_then(|joins| self.expect(")").map(|_| joins));
        } else {
            Source::Table(self.table_use()?, self.after("FOR SYSTEM_TIME AS OF", Parser::expression)?)
        };
        self.refuse_unsupported("PIVOT (|UNPIVOT (|TABLESAMPLE")?;
        let mut from = self.named(source, at)?;
        if let (at, true) = (self.at(), self.eat("MATCH_RECOGNIZE")) {
            let source = Source::Match(from.into(), self.match_recognize()?.into());
            from = self.named(source, at)?;
        }
        Ok(from)
    }

    /// Brackets may also hold joins, of which the first may be a query with a name: `((SELECT …) a JOIN b ON …)`.
    fn is_query_next(&self) -> bool {
        if !self.is("( (") {
            return self.is("( SELECT|( WITH|( VALUES");
        }
        let mut depth = 0;
        for ahead in 0.. {
            let token = self.peek(ahead);
            match (token.kind, &*token.text.to_uppercase()) {
                (Kind::Symbol, "(") => depth += 1,
                (Kind::Symbol, ")") if depth > 1 => depth -= 1,
                (Kind::Symbol, ")") | (Kind::End, _) => break,
                (Kind::Word, "SELECT" | "UNION" | "EXCEPT" | "INTERSECT") if depth == 1 => break,
                (Kind::Word, "JOIN") if depth == 1 => return false,
                _ => {}
            }
        }
        true
    }

    fn named(&mut self, source: Source, at: At) -> Result<From> {
        let alias = self.alias()?;
        let columns = if alias.is_some() { self.column_names()? } else { Vec::new() };
        Ok(From { source, alias, columns, at })
    }

    /// Outside a script, an address in quotes may stand for a name.
    pub fn table_use(&mut self) -> Result<TableUse> {
        let at = self.at();
        let name =
            if self.peek(0).kind == Kind::Text { Name::of_address(&self.take(), at) } else { self.name()? };
        let mut options = Vec::new();
        if self.eat("/*+ OPTIONS") {
            options = self.bracketed(Parser::setting)?;
            self.expect("*/")?;
        }
        Ok(TableUse { name, options })
    }

    /// Arguments may be named, as long as they keep their order.
    fn window(&mut self, function: &str) -> Result<Source> {
        let at = self.at();
        let mut call = Call { name: function[..function.len() - 2].to_owned(), ..Call::default() };
        self.eat("DATA =>");
        let source = if self.eat("TABLE") && !self.is("(") {
            Source::Table(self.table_use()?, None)
        } else {
            Source::Query(self.bracketed_query()?.into())
        };
        let mut partition = Vec::new();
        if self.eat("PARTITION BY") {
            partition =
                if self.is("(") { self.bracketed(Parser::expression)? } else { vec![self.expression()?] };
        }
        self.expect(",")?;
        self.eat("TIMECOL =>");
        self.expect("DESCRIPTOR (")?;
        call.args.push(Ast { at: self.at(), node: Node::Name(vec![self.identifier()?]) });
        self.expect(")")?;
        while self.eat(",") {
            let is_size_first = self.is("SIZE =>") && call.args.len() == 1 && call.name != "TUMBLE";
            if is_size_first {
                refuse!(self.at(), "name SLIDE or STEP before SIZE");
            }
            self.eat("SIZE =>|SLIDE =>|STEP =>|GAP =>|OFFSET =>");
            call.args.push(self.expression()?);
        }
        self.expect(")")?;
        Ok(Source::Window { input: unnamed(source, at).into(), partition, call })
    }
}
