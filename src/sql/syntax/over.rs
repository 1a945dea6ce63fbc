//! Parses what follows OVER, and the WINDOW clause that gives such a thing a name.

use anyhow::Result;

use super::ast::{Ast, Bound, Call, Frame, Node, Over};
use super::parser::Parser;
use super::{At, refuse};

pub type NamedWindows = Vec<(String, Over)>;

impl Parser<'_> {
    pub fn over(&mut self) -> Result<Over> {
        if !self.eat("(") {
            return Ok(Over { base: Some(self.identifier()?), ..Over::default() });
        }
        let has_base = self.is_identifier() && !self.is("PARTITION BY|ROWS|RANGE");
        let base = if has_base { Some(self.take()) } else { None };
        let partition =
            self.after("PARTITION BY", |parser| parser.list(Parser::expression))?.unwrap_or_default();
        let order = self.sort_keys()?;
        let frame = match self.choose("ROWS|RANGE") {
            Some(unit) => Some(Frame { counts_rows: unit == "ROWS", bounds: self.bounds()? }),
            None => None,
        };
        self.refuse_unsupported("EXCLUDE|GROUPS")?;
        self.expect(")")?;
        Ok(Over { base, partition, order, frame })
    }

    fn bounds(&mut self) -> Result<[Bound; 2]> {
        if !self.eat("BETWEEN") {
            return Ok([self.bound("PRECEDING")?, Bound::Current]);
        }
        let start = self.bound("PRECEDING")?;
        self.expect("AND")?;
        Ok([start, self.bound("FOLLOWING")?])
    }

    /// `side` is the one on which it may be unbounded.
    fn bound(&mut self, side: &str) -> Result<Bound> {
        if self.eat("UNBOUNDED") {
            return self.expect(side).map(|_| Bound::Unbounded);
        }
        if self.eat("CURRENT ROW") {
            return Ok(Bound::Current);
        }
        let distance = self.sum()?;
        let precedes = self.expect("PRECEDING|FOLLOWING")? == "PRECEDING";
        Ok(if precedes { Bound::Preceding(distance) } else { Bound::Following(distance) })
    }

    pub fn named_windows(&mut self) -> Result<NamedWindows> {
        let mut windows = NamedWindows::new();
        if self.eat("WINDOW") {
            self.list(|parser| {
                let at = parser.at();
                let name = parser.identifier()?;
                parser.expect("AS")?;
                let mut over = parser.over()?;
                complete(&mut over, &windows, at)?;
                windows.push((name, over));
                Ok(())
            })?;
        }
        Ok(windows)
    }
}

/// Puts each window in the place of its name.
pub fn apply(windows: &NamedWindows, ast: &mut Ast) -> Result<()> {
    ast.rewrite(&mut |part| {
        if let Node::Call(Call { over: Some(over), .. }) = &mut part.node {
            complete(over, windows, part.at)?;
        }
        Ok(false)
    })
}

fn complete(over: &mut Over, windows: &NamedWindows, at: At) -> Result<()> {
    let Some(name) = over.base.take() else { return Ok(()) };
    let Some((_, base)) = windows.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)) else {
        refuse!(at, "there is no window {name}; define it with WINDOW {name} AS (…)")
    };
    let repeats_order = !over.order.is_empty() && !base.order.is_empty();
    if !over.partition.is_empty() || repeats_order || (over.frame.is_some() && base.frame.is_some()) {
        refuse!(at, "this may only add an order or a frame that the window {name} lacks");
    }
    over.partition.clone_from(&base.partition);
    over.order.extend(base.order.iter().cloned());
    over.frame = over.frame.take().or(base.frame.clone());
    Ok(())
}
