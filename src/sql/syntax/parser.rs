//! Moves through tokens.

use std::sync::{Arc, OnceLock};

use anyhow::{Error, Result, anyhow};

use super::ast::Name;
use super::lexer::{Kind, Token};
use super::{At, refuse};
use crate::record::excerpt;

/// How deep expressions, joins and queries may nest. Each operator of a chain counts.
const MAX_DEPTH: usize = 200;

/// These are never a name, unless they stand in backticks.
const RESERVED: &str = "AND|AS|BETWEEN|BY|CASE|CREATE|CROSS|DISTINCT|ELSE|END|EXCEPT|FETCH|FOR|FROM|FULL|GROUP|HAVING|IN|INNER|INSERT|\
    INTERSECT|IS|JOIN|LEFT|LIKE|LIMIT|MATCH_RECOGNIZE|NATURAL|NOT|OFFSET|ON|OR|ORDER|QUALIFY|RIGHT|SELECT|THEN|UNION|USING|WHEN|\
    WHERE|WINDOW|WITH";

pub struct Parser<'a> {
    tokens: Vec<Token>,
    pub next: usize,
    pub depth: usize,
    script: &'a str,
    /// An operand of more parts is not copied to spell out BETWEEN or CASE, since copies of copies grow without bound.
    pub most_copied: usize,
    /// The names in the expressions so far, and where the queries will find them all.
    pub names: Vec<Vec<String>>,
    pub all_names: Arc<OnceLock<Vec<Vec<String>>>>,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: Vec<Token>, script: &'a str, most_copied: usize) -> Parser<'a> {
        Parser {
            tokens,
            next: 0,
            depth: 0,
            script,
            most_copied,
            names: Vec::new(),
            all_names: Arc::default(),
        }
    }

    /// Parses the whole text as one thing.
    pub fn whole<T>(mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self)?;
        if self.peek(0).kind != Kind::End {
            return Err(self.expected("the end"));
        }
        self.all_names.get_or_init(|| self.names);
        Ok(parsed)
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    pub fn at(&self) -> At {
        self.peek(0).at
    }

    pub fn take(&mut self) -> String {
        let text = self.peek(0).text.clone();
        self.next += 1;
        text
    }

    /// The script from the token `start` up to the next one.
    pub fn text_since(&self, start: usize) -> String {
        self.script[self.tokens[start].offset..self.peek(0).offset].trim_end().to_owned()
    }

    /// The first of the alternatives that comes next. `|` parts those, and spaces their words.
    pub fn sees<'p>(&self, pattern: &'p str) -> Option<&'p str> {
        let is_there = |(ahead, word)| matches!(self.peek(ahead), Token { kind: Kind::Word | Kind::Symbol, text, .. } if text.eq_ignore_ascii_case(word));
        pattern.split('|').find(|words| words.split(' ').enumerate().all(is_there))
    }

    pub fn is(&self, pattern: &str) -> bool {
        self.sees(pattern).is_some()
    }

    pub fn choose<'p>(&mut self, pattern: &'p str) -> Option<&'p str> {
        self.sees(pattern).inspect(|words| self.next += words.split(' ').count())
    }

    pub fn eat(&mut self, pattern: &str) -> bool {
        self.choose(pattern).is_some()
    }

    pub fn expect<'p>(&mut self, pattern: &'p str) -> Result<&'p str> {
        self.choose(pattern).ok_or_else(|| self.expected(&pattern.replace('|', " or ")))
    }

    /// A string is not shown, since it may be a password.
    pub fn expected(&self, what: &str) -> Error {
        let found = match self.peek(0) {
            Token { kind: Kind::End, .. } => "the script's end".to_owned(),
            Token { kind: Kind::Text, .. } => "a string".to_owned(),
            token => excerpt(&token.text),
        };
        anyhow!("{}: expected {what}, found {found}", self.at())
    }

    pub fn refuse_unsupported(&self, pattern: &str) -> Result<()> {
        self.sees(pattern).map_or(Ok(()), |words| refuse!(self.at(), "{words} is not supported"))
    }

    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            refuse!(self.at(), "this is nested deeper than the limit of {MAX_DEPTH} levels");
        }
        Ok(())
    }

    /// Parses something that may hold its like.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        parse(self).inspect(|_| self.depth = depth)
    }

    pub fn is_identifier(&self) -> bool {
        self.peek(0).kind == Kind::Quoted || (self.peek(0).kind == Kind::Word && !self.is(RESERVED))
    }

    /// Whether it would be a name without any backticks.
    pub fn is_plain_word(&self) -> bool {
        let text = &self.peek(0).text;
        text.chars().all(|c| c.is_alphanumeric() || "_$".contains(c))
            && !RESERVED.split('|').any(|word| word.eq_ignore_ascii_case(text))
    }

    pub fn identifier(&mut self) -> Result<String> {
        if self.is_identifier() { Ok(self.take()) } else { Err(self.expected("a name")) }
    }

    pub fn name(&mut self) -> Result<Name> {
        let at = self.at();
        let mut name = Name::new(vec![self.identifier()?], at);
        while !self.is(". *") && self.eat(".") {
            name.parts.push(self.identifier()?);
        }
        Ok(name)
    }

    pub fn string(&mut self) -> Result<String> {
        if self.peek(0).kind == Kind::Text { Ok(self.take()) } else { Err(self.expected("a string")) }
    }

    pub fn count(&mut self) -> Result<u64> {
        let number = self.peek(0).text.parse::<u32>().ok().filter(|_| self.peek(0).kind == Kind::Number);
        number.map(u64::from).ok_or_else(|| self.expected("a whole number")).inspect(|_| self.next += 1)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in brackets, which may be empty.
    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = if self.is(")") { Vec::new() } else { self.list(item)? };
        self.expect(")").map(|_| items)
    }

    /// `(a, b)`, if that comes next.
    pub fn column_names(&mut self) -> Result<Vec<String>> {
        if self.is("(") && !self.is("( SELECT|( WITH|( VALUES|( (") {
            self.bracketed(Parser::identifier)
        } else {
            Ok(Vec::new())
        }
    }

    /// What follows `keyword`, if that comes next.
    pub fn after<T>(
        &mut self,
        keyword: &str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(keyword).then(|| parse(self)).transpose()
    }
}
