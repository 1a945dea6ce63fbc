//! Cuts a script into tokens.

use anyhow::Result;

use super::{At, refuse};
use crate::notice;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A keyword or a plain name.
    Word,
    /// A name in backticks.
    Quoted,
    Number,
    Text,
    Symbol,
    End,
}

#[derive(Clone)]
pub struct Token {
    pub kind: Kind,
    /// Without quotes.
    pub text: String,
    pub at: At,
    pub offset: usize,
}

/// The content and the length of what stands in quotes, where a quote is doubled.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut end = 1;
    loop {
        end += text[end..].find(quote)? + 1;
        if !text[end..].starts_with(quote) {
            return Some((text[1..end - 1].replace(&format!("{quote}{quote}"), &quote.to_string()), end));
        }
        end += 1;
    }
}

fn number_len(text: &str) -> usize {
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let end = digits(0);
    let end = if text[end..].starts_with('.') { digits(end + 1) } else { end };
    match text.as_bytes()[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(end + 2),
        _ => end,
    }
}

/// Most hints only choose how Flink runs a join. These change its result.
fn check_hints(hints: &str, at: At) -> Result<()> {
    if hints.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "OPTIONS") {
        refuse!(at, "OPTIONS must be the only hint in its comment");
    }
    if hints.contains("STATE_TTL") {
        notice::warn_once(format_args!(
            "{at}: the STATE_TTL hint has no effect; remove it, and SET 'table.exec.state.ttl' for all state"
        ));
    }
    if hints.contains("RETRY-PREDICATE") {
        notice::warn_once(format_args!(
            "{at}: a lookup that finds no row is not tried again, whatever the LOOKUP hint says; remove it, and use a regular join or dim-join --wait"
        ));
    }
    Ok(())
}

fn is_options_hint(text: &str) -> bool {
    let word = text.strip_prefix("/*+").and_then(|hint| hint.trim_start().get(..7));
    word.is_some_and(|word| word.eq_ignore_ascii_case("OPTIONS"))
}

pub fn tokens(file: &'static str, script: &str) -> Result<Vec<Token>> {
    let mut rest = script;
    let mut at = At { file, line: 1, column: 1 };
    let mut tokens = Vec::new();
    let mut is_in_hint = false;
    let is_letter = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    while let Some(c) = rest.chars().next() {
        let plain = |kind, len: usize| (Some((kind, rest[..len].to_owned())), len);
        let (token, len) = match c {
            _ if c.is_whitespace() => (None, c.len_utf8()),
            _ if rest.starts_with("--") => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            // The parser reads this one hint.
            _ if is_options_hint(rest) => {
                is_in_hint = true;
                plain(Kind::Symbol, 3)
            }
            _ if is_in_hint && rest.starts_with("*/") => {
                is_in_hint = false;
                plain(Kind::Symbol, 2)
            }
            _ if rest.starts_with("/*") => {
                let Some(end) = rest[2..].find("*/") else { refuse!(at, "the comment has no end") };
                if rest.starts_with("/*+") {
                    check_hints(&rest[..end + 2].to_uppercase(), at)?;
                }
                (None, end + 4)
            }
            '\'' | '`' => {
                let Some((text, len)) = quoted(rest, c) else { refuse!(at, "the quote has no end") };
                (Some((if c == '`' { Kind::Quoted } else { Kind::Text }, text)), len)
            }
            _ if matches!(rest.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => {
                plain(Kind::Number, number_len(rest))
            }
            _ if is_letter(c) => plain(Kind::Word, rest.find(|c| !is_letter(c)).unwrap_or(rest.len())),
            _ if ["<=", ">=", "<>", "!=", "||", "=>"].iter().any(|pair| rest.starts_with(pair)) => {
                plain(Kind::Symbol, 2)
            }
            _ if "()[]{},;.+-*/%=<>?&|".contains(c) => plain(Kind::Symbol, 1),
            _ => refuse!(
                at,
                "{c:?} is not part of SQL; text goes in 'straight quotes', and a name in `backticks`"
            ),
        };
        tokens.extend(token.map(|(kind, text)| Token { kind, text, at, offset: script.len() - rest.len() }));
        for c in rest[..len].chars() {
            (at.line, at.column) = if c == '\n' { (at.line + 1, 1) } else { (at.line, at.column + 1) };
        }
        rest = &rest[len..];
    }
    tokens.push(Token { kind: Kind::End, text: String::new(), at, offset: script.len() });
    Ok(tokens)
}
