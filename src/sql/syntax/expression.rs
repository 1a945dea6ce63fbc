//! Parses expressions. Every special form becomes a call.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::ast::{Ast, Node, SortKey, Test};
use super::lexer::Kind;
use super::parser::Parser;
use super::{At, refuse};
use crate::sql::value::Type;

pub const QUERY: &str = "( SELECT|( WITH|( VALUES";
const WITHOUT_BRACKETS: &str = "CURRENT_TIMESTAMP|CURRENT_DATE|CURRENT_TIME|LOCALTIMESTAMP|LOCALTIME";

pub fn cast(value: Ast, to: Type, is_try: bool) -> Node {
    Node::Cast { value: value.into(), to, is_try }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Ast> {
        self.nested(|parser| parser.joined("OR", |parser| parser.joined("AND", Parser::negation)))
    }

    fn joined(&mut self, word: &str, operand: fn(&mut Self) -> Result<Ast>) -> Result<Ast> {
        let at = self.at();
        let mut operands = vec![operand(self)?];
        while self.eat(word) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { Ast::call(word, operands, at) })
    }

    fn chain(&mut self, operators: &str, operand: fn(&mut Self) -> Result<Ast>) -> Result<Ast> {
        let depth = self.depth;
        let mut value = operand(self)?;
        while let (at, Some(operator)) =
            (self.at(), if self.is_concatenation(operators) { Some("||") } else { self.choose(operators) })
        {
            self.deepen()?;
            value = Ast::call(operator, vec![value, operand(self)?], at);
        }
        self.depth = depth;
        Ok(value)
    }

    /// A pattern cannot spell `||`. It binds like `*`.
    fn is_concatenation(&mut self, operators: &str) -> bool {
        let is_there =
            operators.contains('*') && self.peek(0).kind == Kind::Symbol && self.peek(0).text == "||";
        self.next += usize::from(is_there);
        is_there
    }

    pub fn sum(&mut self) -> Result<Ast> {
        self.chain("+|-", |parser| parser.chain("*|/|%", Parser::signed))
    }

    fn signed(&mut self) -> Result<Ast> {
        let at = self.at();
        match self.choose("-|+") {
            Some("-") if self.peek(0).kind == Kind::Number => {
                Ok(Ast { node: Node::Number(format!("-{}", self.take())), at })
            }
            Some("-") => Ok(Ast::call("NEGATE", vec![self.nested(Parser::signed)?], at)),
            Some(_) => self.nested(Parser::signed),
            None => {
                let mut value = Ast { node: self.primary()?, at };
                while let Some(symbol) = self.choose("[|.") {
                    self.deepen()?;
                    let part = if symbol == "." {
                        Ast { node: Node::Text(self.identifier()?), at }
                    } else {
                        self.expression()?
                    };
                    value =
                        Ast::call(if symbol == "." { "." } else { self.expect("]")? }, vec![value, part], at);
                }
                Ok(value)
            }
        }
    }

    fn primary(&mut self) -> Result<Node> {
        let at = self.at();
        let next = self.peek(1).kind;
        let call = |name: &str, args| Ok(Ast::call(name, args, at).node);
        match self.peek(0).kind {
            Kind::Number => return Ok(Node::Number(self.take())),
            Kind::Text => return Ok(Node::Text(self.take())),
            Kind::Word if self.is("U &") && self.peek(2).kind == Kind::Text => return self.unicode_text(),
            Kind::Word if next == Kind::Text && self.is("X") => return self.bytes(),
            Kind::Word if next == Kind::Text && self.is("DATE|TIME|TIMESTAMP") => {
                let name = self.take().to_uppercase();
                let literal = self.take();
                let digits = literal.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(9) as u8);
                let to = if name == "DATE" {
                    Type::Date
                } else if name == "TIME" {
                    Type::Time(digits)
                } else {
                    Type::Timestamp(digits)
                };
                return Ok(cast(Ast { node: Node::Text(literal), at }, to, false));
            }
            _ => {}
        }
        if self.is(QUERY) || self.is("EXISTS (") {
            let test = if self.eat("EXISTS") { Test::Exists } else { Test::Scalar };
            return Ok(Node::Subquery(test, self.bracketed_query()?.into()));
        }
        if self.is("(") {
            let mut items = self.bracketed(Parser::expression)?;
            return if items.len() == 1 { Ok(items.remove(0).node) } else { call("ROW", items) };
        }
        match self.choose("NULL|TRUE|FALSE|*|INTERVAL|CASE|ARRAY [|MAP [") {
            Some("NULL") => Ok(Node::Null),
            Some("*") => Ok(Node::Star(Vec::new())),
            Some("INTERVAL") => self.interval(),
            Some("CASE") => self.case(at),
            Some(word @ ("TRUE" | "FALSE")) => Ok(Node::Bool(word == "TRUE")),
            Some(word) => call(
                &word[..word.len() - 2],
                self.list(Parser::expression).and_then(|items| self.expect("]").map(|_| items))?,
            ),
            None if self.is_bracket(1) && (self.is_identifier() || self.is("LEFT|RIGHT")) => self.call(),
            // A function of a catalog or a database is known by its own name.
            None if self.is_qualified_call() => {
                while self.peek(1).text == "." {
                    self.next += 2;
                }
                self.call()
            }
            None if self.is(WITHOUT_BRACKETS) => call(&self.take().to_uppercase(), Vec::new()),
            None if !self.is_identifier() => Err(self.expected("a value")),
            None => {
                let name = self.name()?;
                if self.eat(". *") {
                    return Ok(Node::Star(name.parts));
                }
                self.names.push(name.parts.clone());
                Ok(Node::Name(name.parts))
            }
        }
    }

    fn is_bracket(&self, ahead: usize) -> bool {
        self.peek(ahead).kind == Kind::Symbol && self.peek(ahead).text == "("
    }

    fn is_qualified_call(&self) -> bool {
        let is_qualified = |dots: usize| (0..dots).all(|dot| self.peek(2 * dot + 1).text == ".");
        self.is_identifier() && (1..3).any(|dots| is_qualified(dots) && self.is_bracket(2 * dots + 1))
    }

    /// `U&'\4E2D'`, where a code of six digits has a `+` before it.
    fn unicode_text(&mut self) -> Result<Node> {
        let at = self.at();
        self.next += 2;
        let written = self.take();
        let escape = self.after("UESCAPE", Parser::string)?.unwrap_or("\\".into());
        let mut units = Vec::new();
        let mut rest = &*written;
        while let Some((plain, escaped)) = rest.split_once(&escape).filter(|_| !escape.is_empty()) {
            units.extend(plain.encode_utf16());
            if let Some(after) = escaped.strip_prefix(&escape) {
                units.extend(escape.encode_utf16());
                rest = after;
                continue;
            }
            let (digits, len) = escaped.strip_prefix('+').map_or((escaped, 4), |digits| (digits, 6));
            let Some(code) = digits.get(..len).and_then(|code| u32::from_str_radix(code, 16).ok()) else {
                refuse!(at, "{escape} in a U& string needs four hexadecimal digits")
            };
            match char::from_u32(code) {
                Some(c) => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
                None => units.push(code as u16),
            }
            rest = &digits[len..];
        }
        units.extend(rest.encode_utf16());
        Ok(Node::Text(String::from_utf16_lossy(&units)))
    }

    /// `x'41'`.
    fn bytes(&mut self) -> Result<Node> {
        let at = self.at();
        self.next += 1;
        let digits = self.take();
        let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        match digits.as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>() {
            Some(bytes) if digits.len().is_multiple_of(2) => Ok(Node::Bytes(BASE64_STANDARD.encode(bytes))),
            _ => refuse!(at, "x'…' takes two hexadecimal digits for each byte"),
        }
    }

    /// Whether `operand` may stand several times in what a special form is spelt out as.
    pub fn may_copy(&self, operand: &Ast) -> bool {
        let mut size = 0;
        operand.visit(&mut |part| size += if let Node::Subquery(..) = part.node { 1000 } else { 1 });
        size <= self.most_copied
    }

    fn case(&mut self, at: At) -> Result<Node> {
        let subject = if self.is("WHEN") { None } else { Some(self.expression()?) };
        let mut branches = Vec::new();
        while self.is("WHEN") {
            let at = self.at();
            self.next += 1;
            let tests =
                if subject.is_some() { self.list(Parser::expression)? } else { vec![self.expression()?] };
            self.expect("THEN")?;
            branches.push((at, tests, self.expression()?));
        }
        let otherwise =
            self.after("ELSE", Parser::expression)?.unwrap_or(Ast { node: Node::Null, at: self.at() });
        self.expect("END")?;

        let mut args = Vec::new();
        let mut name = "CASE";
        match subject {
            Some(subject) if !self.may_copy(&subject) => {
                name = "CASE OF";
                args.push(subject);
                for (_, tests, result) in branches {
                    args.extend(tests.into_iter().flat_map(|test| [test, result.clone()]));
                }
            }
            Some(subject) => {
                for (at, tests, result) in branches {
                    args.extend([Ast::call("WHEN", [vec![subject.clone()], tests].concat(), at), result]);
                }
            }
            None => {
                for (_, tests, result) in branches {
                    args.extend(tests);
                    args.push(result);
                }
            }
        }
        args.push(otherwise);
        Ok(Ast::call(name, args, at).node)
    }

    /// To Flink, NULL is the smallest value.
    pub fn sort_keys(&mut self) -> Result<Vec<SortKey>> {
        let key = |parser: &mut Self| {
            let value = parser.expression()?;
            let is_descending = parser.choose("ASC|DESC") == Some("DESC");
            let has_nulls_first = parser
                .choose("NULLS FIRST|NULLS LAST")
                .map_or(!is_descending, |words| words == "NULLS FIRST");
            Ok(SortKey { value, is_descending, has_nulls_first })
        };
        Ok(self.after("ORDER BY", |parser| parser.list(key))?.unwrap_or_default())
    }
}
