//! Parses MATCH_RECOGNIZE.

use anyhow::Result;

use super::ast::{Match, Quantifier, Skip};
use super::lexer::Kind;
use super::parser::Parser;
use super::refuse;

impl Parser<'_> {
    pub fn match_recognize(&mut self) -> Result<Match> {
        self.expect("(")?;
        let partition =
            self.after("PARTITION BY", |parser| parser.list(Parser::expression))?.unwrap_or_default();
        let order = self.sort_keys()?;
        let measure = |parser: &mut Self| {
            parser.eat("FINAL|RUNNING");
            let value = parser.expression()?;
            parser.expect("AS")?;
            Ok((value, parser.identifier()?))
        };
        let measures = self.after("MEASURES", |parser| parser.list(measure))?.unwrap_or_default();
        self.refuse_unsupported("ALL ROWS PER MATCH")?;
        self.eat("ONE ROW PER MATCH");
        let skip = self.after("AFTER MATCH SKIP", Parser::skip)?.unwrap_or(Skip::ToNextRow);

        self.expect("PATTERN (")?;
        let mut pattern = Vec::new();
        while !self.eat(")") {
            if self.is("(|PERMUTE (") || (self.peek(0).kind == Kind::Symbol && self.peek(0).text == "|") {
                refuse!(self.at(), "as in Flink, a PATTERN has no groups or alternatives; use OR in DEFINE");
            }
            pattern.push((self.identifier()?, self.quantifier()?));
        }
        let within = self.after("WITHIN", Parser::sum)?;
        self.refuse_unsupported("SUBSET")?;
        self.expect("DEFINE")?;
        let definitions = self.list(|parser| {
            let variable = parser.name()?;
            parser.expect("AS")?;
            Ok((variable, parser.expression()?))
        })?;
        self.expect(")")?;
        Ok(Match { partition, order, measures, skip, pattern, within, definitions })
    }

    fn skip(&mut self) -> Result<Skip<String>> {
        Ok(match self.expect("TO NEXT ROW|PAST LAST ROW|TO FIRST|TO LAST|TO")? {
            "TO NEXT ROW" => Skip::ToNextRow,
            "PAST LAST ROW" => Skip::PastLastRow,
            "TO FIRST" => Skip::ToFirst(self.identifier()?),
            _ => Skip::ToLast(self.identifier()?),
        })
    }

    fn quantifier(&mut self) -> Result<Quantifier> {
        let at = self.at();
        let (least, most) = match self.choose("*|+|?|{") {
            None => return Ok(Quantifier { least: 1, most: 1, is_greedy: true }),
            Some("*") => (0, usize::MAX),
            Some("+") => (1, usize::MAX),
            Some("?") => (0, 1),
            Some(_) => {
                let least = if self.is(",") { 0 } else { self.count()? as usize };
                let most = match (self.eat(","), self.is("}")) {
                    (false, _) => least,
                    (true, true) => usize::MAX,
                    (true, false) => self.count()? as usize,
                };
                self.expect("}")?;
                (least, most)
            }
        };
        if least > most || most == 0 {
            refuse!(at, "this quantifier lets no row match");
        }
        Ok(Quantifier { least, most, is_greedy: !self.eat("?") })
    }
}
