//! Flink SQL as a tree. Nothing here knows what a name means.
//!
//! The `lexer` cuts a script into tokens, and each `statement`, `query` and `expression` is parsed by recursive
//! descent into the `ast`. Every node keeps its line and column, so that a later error can point at it.

mod alter;
pub mod ast;
mod call;
mod expression;
mod from;
mod json;
mod lexer;
mod over;
mod parser;
mod pattern;
mod predicate;
mod query;
mod statement;
mod table;
mod types;

use std::fmt;

use anyhow::Result;
use parser::Parser;
pub use types::{multiset_of, unit};

use crate::sql::value::Type;

/// A place in a script.
#[derive(Clone, Copy, Debug)]
pub struct At {
    file: &'static str,
    line: u32,
    column: u32,
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Returns an error about a place in the script.
macro_rules! refuse {
    ($at:expr, $($format:tt)*) => { return Err(anyhow::anyhow!("{}: {}", $at, format!($($format)*))) };
}
pub(crate) use refuse;

/// `most_copied` is the size of the largest operand that may be copied.
fn parser<'a>(file: &str, text: &'a str, most_copied: usize) -> Result<Parser<'a>> {
    Ok(Parser::new(lexer::tokens(file.to_owned().leak(), text)?, text, most_copied))
}

pub fn parse(file: &str, text: &str, most_copied: usize) -> Result<Vec<ast::Statement>> {
    parser(file, text, most_copied)?.whole(Parser::script)
}

pub fn parse_expression(file: &str, text: &str, most_copied: usize) -> Result<ast::Ast> {
    parser(file, text, most_copied)?.whole(Parser::expression)
}

/// A name and perhaps a type, as in `area DOUBLE` or `words TABLE<word STRING>`. A table's rows are an array.
pub fn parse_signature(file: &str, text: &str) -> Result<(String, Option<Type>)> {
    parser(file, text, 0)?.whole(Parser::signature)
}
