//! Java's regular expressions, translated for the `regex` crate.
//!
//! The two dialects look alike, and differ in silence: to the crate `\<` is the start of a word, and
//! `\p{Alpha}` is any letter of Unicode. A pattern that looks around or refers back goes to
//! `fancy-regex`, which backtracks as Java does, and so may take long.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

use anyhow::{Context, Result, bail};

use crate::notice;

/// Java's `\p{Alpha}` and the like, which match only ASCII.
const POSIX_CLASSES: [&str; 13] = [
    "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space",
    "Upper", "XDigit",
];
const HORIZONTAL_SPACE: &str = r" \t\xA0\u1680\u180E\u2000-\u200A\u202F\u205F\u3000";
const VERTICAL_SPACE: &str = r"\n\x0B\f\r\x85\u2028\u2029";

pub struct Regex {
    plain: Engine,
    /// Java's `$` also matches before a line end that closes the text. This is for such a text of one line.
    for_ended_line: Option<Engine>,
}

enum Engine {
    Linear(regex::Regex),
    Backtracking(Box<fancy_regex::Regex>),
}

const TOO_SLOW: &str = "the pattern backtracks too much on this text; simplify it";

impl Engine {
    /// The first match from `from` on, and what the group with this number holds in it.
    #[inline]
    fn find(&self, text: &str, from: usize, group: usize) -> Result<Option<Found>> {
        Ok(match self {
            Engine::Linear(regex) if group == 0 => {
                regex.find_at(text, from).map(|found| (found.range(), Some(found.range())))
            }
            Engine::Linear(regex) => regex
                .captures_at(text, from)
                .map(|groups| (groups.get_match().range(), groups.get(group).map(|found| found.range()))),
            Engine::Backtracking(regex) => {
                let groups = regex.captures_from_pos(text, from).context(TOO_SLOW)?;
                groups.and_then(|groups| {
                    Some((groups.get(0)?.range(), groups.get(group).map(|found| found.range())))
                })
            }
        })
    }
}

/// A match, and one of its groups.
type Found = (Range<usize>, Option<Range<usize>>);

impl Regex {
    pub fn new(java: &str) -> Result<Regex> {
        let plain = Translator::translate(java, "$")?;
        let by_line = Translator::translate(java, "(?m:$)")?;
        let for_ended_line = if by_line == plain { None } else { Some(compile(&by_line)?) };
        Ok(Regex { plain: compile(&plain)?, for_ended_line })
    }

    /// One that matches only a whole text.
    pub fn of_whole(java: &str) -> Result<Regex> {
        Regex::new(&format!(r"\A(?:{java})\z"))
    }

    fn for_text(&self, text: &str) -> &Engine {
        match &self.for_ended_line {
            Some(regex) if text.strip_suffix('\n').is_some_and(|line| !line.contains('\n')) => regex,
            _ => &self.plain,
        }
    }

    /// With the whole match as group 0.
    pub fn groups(&self) -> usize {
        match &self.plain {
            Engine::Linear(regex) => regex.captures_len(),
            Engine::Backtracking(regex) => regex.captures_len(),
        }
    }

    pub fn is_found_in(&self, text: &str) -> Result<bool> {
        match self.for_text(text) {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).context(TOO_SLOW),
        }
    }

    /// Where the group with this number is in the first match.
    pub fn group(&self, text: &str, number: usize) -> Result<Option<Range<usize>>> {
        Ok(self.for_text(text).find(text, 0, number)?.and_then(|found| found.1))
    }

    /// Up to `most` matches. Unlike the crate, Java also finds an empty match right behind another match.
    pub fn matches(&self, text: &str, group: usize, most: usize) -> Result<Vec<Found>> {
        let engine = self.for_text(text);
        let mut matches = Vec::new();
        let mut from = 0;
        while matches.len() < most
            && let Some((found, group)) = engine.find(text, from, group)?
        {
            from = found.end;
            let is_empty = found.is_empty();
            matches.push((found, group));
            if is_empty {
                let Some(next) = text[from..].chars().next() else { break };
                from += next.len_utf8();
            }
        }
        Ok(matches)
    }

    pub fn replace_all(&self, text: &str, replacement: &str) -> Result<String> {
        let mut replaced = String::with_capacity(text.len());
        let mut copied = 0;
        for (found, _) in self.matches(text, 0, usize::MAX)? {
            replaced.push_str(&text[copied..found.start]);
            replaced.push_str(replacement);
            copied = found.end;
        }
        Ok(replaced + &text[copied..])
    }

    /// The text between the matches, in at most `most` parts. An empty match at the start parts nothing.
    pub fn split<'t>(&self, text: &'t str, most: usize) -> Result<Vec<&'t str>> {
        let mut parts = Vec::new();
        let mut start = 0;
        for (found, _) in
            self.matches(text, 0, most)?.into_iter().filter(|found| found.0.end > 0).take(most - 1)
        {
            parts.push(&text[start..found.start]);
            start = found.end;
        }
        parts.push(&text[start..]);
        Ok(parts)
    }
}

fn compile(pattern: &str) -> Result<Engine> {
    // As in Java, `.` then matches no carriage return.
    let error = match regex::RegexBuilder::new(pattern).crlf(true).build() {
        Ok(regex) => return Ok(Engine::Linear(regex)),
        Err(error) => error.to_string(),
    };
    let needs_backtracking =
        ["(?=", "(?!", "(?<=", "(?<!", "(?>", "\\k"].iter().any(|start| pattern.contains(start));
    if !needs_backtracking && !error.contains("backreferences") {
        bail!("the pattern is not supported: {}", error.lines().last().unwrap_or_default());
    }
    let regex = fancy_regex::Regex::new(pattern).context("the pattern is not supported")?;
    Ok(Engine::Backtracking(regex.into()))
}

struct Translator<'a> {
    rest: Peekable<Chars<'a>>,
    out: String,
    /// How many character classes are open.
    class_depth: usize,
}

impl Translator<'_> {
    /// `end` is what `$` becomes.
    fn translate(java: &str, end: &str) -> Result<String> {
        let mut translator = Translator { rest: java.chars().peekable(), out: String::new(), class_depth: 0 };
        while let Some(c) = translator.rest.next() {
            match c {
                '\\' => translator.escape(end)?,
                '[' => translator.open_class(),
                _ if translator.class_depth > 0 => translator.in_class(c),
                '$' => translator.out.push_str(end),
                '(' => translator.open_group()?,
                '*' | '+' | '?' => translator.quantifier(&c.to_string()),
                '{' => {
                    let counts = translator.up_to_brace();
                    translator.quantifier(&format!("{{{counts}}}"));
                }
                _ => translator.out.push(c),
            }
        }
        Ok(translator.out)
    }

    fn literal(&mut self, c: char) {
        self.out += &format!("\\x{{{:X}}}", u32::from(c));
    }

    fn open_class(&mut self) {
        self.class_depth += 1;
        self.out.push('[');
        self.out.extend(self.rest.next_if_eq(&'^'));
        if let Some(bracket) = self.rest.next_if_eq(&']') {
            self.literal(bracket);
        }
    }

    fn in_class(&mut self, c: char) {
        match c {
            ']' => {
                self.class_depth -= 1;
                self.out.push(c);
            }
            // To the crate, `[:alpha:]` is a class, and `~~` and `--` are operators.
            ':' | '~' => self.literal(c),
            '-' if self.out.ends_with('-') => self.literal(c),
            _ => self.out.push(c),
        }
    }

    fn open_group(&mut self) -> Result<()> {
        self.out.push('(');
        if self.rest.next_if_eq(&'?').is_none() {
            return Ok(());
        }
        self.out.push('?');
        while let Some(flag) = self.rest.next_if(|c| c.is_ascii_alphabetic() || *c == '-') {
            if flag == 'U' {
                bail!("the pattern is not supported: in place of the flag U, use classes such as \\p{{L}}");
            }
            self.out.push(flag);
        }
        Ok(())
    }

    /// The crate would read `a?+` as `(a?)+`.
    fn quantifier(&mut self, quantifier: &str) {
        self.out += quantifier;
        if self.rest.next_if_eq(&'+').is_some() {
            notice::warn_once(format_args!(
                "the possessive quantifier {quantifier}+ in a pattern is taken as a greedy one, which may match more; remove the +"
            ));
        }
    }

    fn escape(&mut self, end: &str) -> Result<()> {
        let Some(c) = self.rest.next() else { bail!("the pattern ends in a backslash") };
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        match c {
            'd' | 'D' => self.out += &format!("[[:{negation}digit:]]"),
            'w' | 'W' => self.out += &format!("[[:{negation}word:]]"),
            's' | 'S' => self.out += &format!("[[:{negation}space:]]"),
            'h' | 'H' => self.out += &format!("[{negation}{HORIZONTAL_SPACE}]"),
            'v' | 'V' => self.out += &format!("[{negation}{VERTICAL_SPACE}]"),
            'R' => self.out += &format!(r"(?:\r\n|[{VERTICAL_SPACE}])"),
            'Z' => self.out += end,
            'e' => self.literal('\x1b'),
            'Q' => self.quotation(),
            'p' | 'P' if self.rest.next_if_eq(&'{').is_some() => {
                let name = self.up_to_brace();
                if POSIX_CLASSES.contains(&&*name) {
                    self.out += &format!("[[:{negation}{}:]]", name.to_lowercase());
                } else {
                    self.out += &format!("\\{c}{{{name}}}");
                }
            }
            'x' if self.rest.next_if_eq(&'{').is_some() => {
                let code = self.up_to_brace();
                self.out += &format!("\\x{{{code}}}");
            }
            _ if c.is_ascii_alphanumeric() => self.out.extend(['\\', c]),
            _ => self.literal(c),
        }
        Ok(())
    }

    /// Takes what stands before the next `}`, and that too.
    fn up_to_brace(&mut self) -> String {
        self.rest.by_ref().take_while(|&c| c != '}').collect()
    }

    /// All up to `\E` is plain text.
    fn quotation(&mut self) {
        while let Some(c) = self.rest.next() {
            if c == '\\' && self.rest.next_if_eq(&'E').is_some() {
                return;
            }
            self.literal(c);
        }
    }
}
