//! Parses queries.

use anyhow::Result;

use super::ast::{Ast, Body, Names, Query, Select, SetOperator, View};
use super::parser::Parser;
use super::{At, over, refuse};

const MAX_GROUPING_SETS: usize = 256;

fn plain(body: Body, at: At) -> Query {
    Query { with: Vec::new(), body, order: Vec::new(), limit: None, offset: 0, names: Names::default(), at }
}

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.nested(|parser| {
            parser.refuse_unsupported("WITH RECURSIVE")?;
            let first_name = parser.names.len();
            let with = parser
                .after("WITH", |parser| parser.list(|parser| parser.view(Parser::bracketed_query)))?
                .unwrap_or_default();
            let mut query =
                Query { with, ..parser.set("UNION|EXCEPT", |parser| parser.set("INTERSECT", Parser::term))? };
            query.order = parser.sort_keys()?;
            while let Some(word) = parser.choose("LIMIT|OFFSET|FETCH FIRST|FETCH NEXT") {
                match (word, parser.count()?) {
                    ("OFFSET", count) => query.offset = count,
                    (_, count) => query.limit = Some(count),
                }
                parser.eat("ROWS ONLY|ROW ONLY|ROWS|ROW");
            }
            query.names = Names { all: parser.all_names.clone(), range: first_name..parser.names.len() };
            Ok(query)
        })
    }

    pub fn bracketed_query(&mut self) -> Result<Query> {
        self.expect("(")?;
        let query = self.query()?;
        self.expect(")")?;
        Ok(query)
    }

    pub fn view(&mut self, query: fn(&mut Self) -> Result<Query>) -> Result<View> {
        let name = self.name()?;
        let columns = self.column_names()?;
        self.after("COMMENT", Parser::string)?;
        self.expect("AS")?;
        Ok(View { name, columns, query: query(self)? })
    }

    fn set(&mut self, operators: &str, operand: fn(&mut Self) -> Result<Query>) -> Result<Query> {
        let mut left = operand(self)?;
        while let (at, Some(word)) = (self.at(), self.choose(operators)) {
            let operator = if word == "UNION" {
                SetOperator::Union
            } else if word == "EXCEPT" {
                SetOperator::Except
            } else {
                SetOperator::Intersect
            };
            let keeps_all = self.choose("ALL|DISTINCT") == Some("ALL");
            let right = operand(self)?;
            match &mut left.body {
                Body::Set { operator: SetOperator::Union, keeps_all: true, inputs }
                    if word == "UNION" && keeps_all =>
                {
                    inputs.push(right)
                }
                _ => {
                    self.deepen()?;
                    left = plain(Body::Set { operator, keeps_all, inputs: vec![left, right] }, at);
                }
            }
        }
        Ok(left)
    }

    fn term(&mut self) -> Result<Query> {
        let at = self.at();
        let body = match self.sees("(") {
            Some(_) => Body::Nested(self.bracketed_query()?.into()),
            None if self.expect("SELECT|VALUES")? == "SELECT" => Body::Select(self.select()?.into()),
            None => Body::Values(self.list(|parser| parser.expression().map(Ast::into_items))?),
        };
        Ok(plain(body, at))
    }

    pub fn alias(&mut self) -> Result<Option<String>> {
        (self.eat("AS") || self.is_identifier()).then(|| self.identifier()).transpose()
    }

    fn select(&mut self) -> Result<Select> {
        let is_distinct = self.choose("DISTINCT|ALL") == Some("DISTINCT");
        let mut items = self.list(|parser| Ok((parser.expression()?, parser.alias()?)))?;
        let from = self.after("FROM", Parser::joins)?;
        let filter = self.after("WHERE", Parser::expression)?;
        let groups = self.after("GROUP BY", Parser::grouping)?.unwrap_or_default();
        let having = self.after("HAVING", Parser::expression)?;
        let windows = self.named_windows()?;
        let mut qualify = self.after("QUALIFY", Parser::expression)?;
        for ast in items.iter_mut().map(|item| &mut item.0).chain(&mut qualify) {
            over::apply(&windows, ast)?;
        }
        Ok(Select { is_distinct, items, from, filter, groups, having, qualify })
    }

    /// Every combination of its items' sets.
    fn grouping(&mut self) -> Result<Vec<Vec<Ast>>> {
        let at = self.at();
        let mut sets = vec![Vec::new()];
        for choices in self.list(Parser::grouping_sets)? {
            if sets.len() * choices.len() > MAX_GROUPING_SETS {
                refuse!(at, "this makes more than the limit of {MAX_GROUPING_SETS} grouping sets");
            }
            sets = sets
                .iter()
                .flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat()))
                .collect();
        }
        Ok(sets)
    }

    fn grouping_sets(&mut self) -> Result<Vec<Vec<Ast>>> {
        let set = |parser: &mut Self| parser.expression().map(Ast::into_items);
        Ok(match self.choose("GROUPING SETS|ROLLUP|CUBE") {
            None => vec![set(self)?],
            Some("GROUPING SETS") => self.nested(|parser| parser.bracketed(Parser::grouping_sets))?.concat(),
            Some("ROLLUP") => self
                .bracketed(set)
                .map(|parts| (0..=parts.len()).rev().map(|len| parts[..len].concat()).collect())?,
            Some(_) => {
                let parts = self.bracketed(set)?;
                let chosen = |mask: usize| {
                    parts
                        .iter()
                        .take(9)
                        .enumerate()
                        .filter(|(at, _)| mask >> at & 1 == 0)
                        .flat_map(|(_, part)| part.clone())
                        .collect()
                };
                (0..1 << parts.len().min(9)).map(chosen).collect()
            }
        })
    }
}
