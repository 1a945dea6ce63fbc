//! A typed expression over a row's columns, and its value.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use smallvec::SmallVec;

use crate::sql::external::External;
use crate::sql::syntax::At;
use crate::sql::value::{Datum, Type};

#[derive(Clone, PartialEq)]
pub struct Expr {
    pub kind: Kind,
    pub args: Vec<Expr>,
    pub ty: Type,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Column(usize),
    /// A column of the query around a subquery. Planning replaces it.
    Outer(usize),
    Literal(Datum),
    /// AND, whose decisive value is false, or OR.
    Logic(bool),
    /// Conditions and results in turn, then the result for none.
    Case,
    /// A number, and then the results that it chooses among, from 1.
    Choice,
    Coalesce,
    /// Whether it holds for less, equal and greater.
    Compare([bool; 3]),
    Call(Arc<Callee>),
}

pub const EQUAL: Kind = Kind::Compare([false, true, false]);

pub type Body = Box<dyn Fn(&[Datum]) -> Result<Datum> + Send + Sync>;

/// Starts the name of a call that heeds the length in a CAST.
pub const FIT_TO_LENGTH: &str = "FIT TO LENGTH";

pub struct Callee {
    /// With the arguments, it must tell all that the body does. A job's state is known by it.
    pub name: String,
    pub body: Body,
    /// Otherwise a NULL argument gives NULL.
    pub takes_null: bool,
    /// Whether it may give another value each time.
    pub is_volatile: bool,
    /// The program that its body asks.
    pub program: Option<Arc<External>>,
    pub at: At,
}

impl Callee {
    /// The name that it has in the plans of format 1. `None` if those have only its argument.
    pub fn name_in_format_1(&self) -> Option<&str> {
        if self.name.starts_with(FIT_TO_LENGTH) {
            return None;
        }
        let later_endings = [" LEADING", " TRAILING", " NULL ON NULL", " FROM UTC"];
        Some(later_endings.iter().find_map(|ending| self.name.strip_suffix(ending)).unwrap_or(&self.name))
    }
}

impl PartialEq for Callee {
    fn eq(&self, other: &Callee) -> bool {
        self.name == other.name
    }
}

/// Compares `(a, b)` with `(c, d)`. It is NULL where a NULL field leaves the answer open.
pub fn compare_rows(a: &[Datum], b: &[Datum], outcomes: &[bool; 3]) -> Option<bool> {
    let [if_less, if_equal, if_greater] = *outcomes;
    let mut has_null = false;
    for (a, b) in a.iter().zip(b) {
        if a.is_null() || b.is_null() {
            has_null = true;
        } else if a != b {
            // Behind a NULL, a field can still tell that the rows differ, but not which comes first.
            let is_known = !has_null || if_less == if_greater;
            return is_known.then_some(if a.compare(b).is_lt() { if_less } else { if_greater });
        }
    }
    (!has_null).then_some(if_equal)
}

impl Expr {
    pub fn column(at: usize, ty: Type) -> Expr {
        Expr { kind: Kind::Column(at), args: Vec::new(), ty }
    }

    pub fn literal(value: impl Into<Datum>, ty: Type) -> Expr {
        Expr { kind: Kind::Literal(value.into()), args: Vec::new(), ty }
    }

    pub fn null(ty: Type) -> Expr {
        Expr::literal(Datum::Null, ty)
    }

    pub fn test(kind: Kind, args: Vec<Expr>) -> Expr {
        Expr { kind, args, ty: Type::Boolean }
    }

    pub fn all(mut conditions: Vec<Expr>) -> Expr {
        if conditions.len() == 1 { conditions.remove(0) } else { Expr::test(Kind::Logic(false), conditions) }
    }

    pub fn conjuncts(self) -> Vec<Expr> {
        if self.kind == Kind::Logic(false) {
            self.args.into_iter().flat_map(Expr::conjuncts).collect()
        } else {
            vec![self]
        }
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Kind::Column(at) = self.kind { Some(at) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Datum> {
        if let Kind::Literal(value) = &self.kind { Some(value) } else { None }
    }

    pub fn callee(&self) -> &str {
        if let Kind::Call(callee) = &self.kind { &callee.name } else { "" }
    }

    pub fn has(&self, test: &impl Fn(&Kind) -> bool) -> bool {
        test(&self.kind) || self.args.iter().any(|arg| arg.has(test))
    }

    pub fn is_volatile(&self) -> bool {
        self.has(&|kind| matches!(kind, Kind::Call(callee) if callee.is_volatile))
    }

    /// The number of its parts.
    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Expr::size).sum::<usize>()
    }

    /// Appends the programs that it calls.
    pub fn add_programs(&self, programs: &mut Vec<Arc<External>>) {
        if let Kind::Call(callee) = &self.kind {
            programs.extend(callee.program.clone());
        }
        for arg in &self.args {
            arg.add_programs(programs);
        }
    }

    pub fn is_correlated(&self) -> bool {
        self.has(&|kind| matches!(kind, Kind::Outer(_)))
    }

    /// Whether it uses no column outside `range`.
    pub fn is_within(&self, range: impl std::ops::RangeBounds<usize>) -> bool {
        !self.has(&|kind| matches!(kind, Kind::Column(at) if !range.contains(at)))
    }

    /// The places of the columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        self.as_column().into_iter().chain(self.args.iter().flat_map(Expr::columns)).collect()
    }

    pub fn mark_columns(&self, used: &mut [bool]) {
        if let Some(at) = self.as_column() {
            used[at] = true;
        }
        for arg in &self.args {
            arg.mark_columns(used);
        }
    }

    /// Replaces the outermost parts for which `replace` gives something.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        replace(self).unwrap_or_else(|| {
            let args = self.args.iter().map(|arg| arg.rewrite(replace)).collect();
            Expr { kind: self.kind.clone(), args, ty: self.ty.clone() }
        })
    }

    pub fn moved(&self, by: isize) -> Expr {
        self.rewrite(&mut |part| {
            Some(Expr::column(part.as_column()?.wrapping_add_signed(by), part.ty.clone()))
        })
    }

    /// Its value, if that need not be computed.
    #[inline(always)]
    pub fn at_hand<'a>(&'a self, row: &'a [Datum]) -> Option<&'a Datum> {
        match &self.kind {
            Kind::Column(at) => Some(&row[*at]),
            Kind::Literal(value) => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn value<'a>(&'a self, row: &'a [Datum]) -> Result<Cow<'a, Datum>> {
        self.at_hand(row).map_or_else(|| self.compute(row).map(Cow::Owned), |value| Ok(Cow::Borrowed(value)))
    }

    /// Whether it is written `(a, b)` or `ROW(a, b)`.
    pub fn is_row_of_values(&self) -> bool {
        self.callee() == "ROW" || (self.callee().starts_with("CAST") && self.args[0].callee() == "ROW")
    }

    /// `a` and `b` are the values of its two arguments.
    #[inline(always)]
    fn compare(&self, a: &Datum, b: &Datum, outcomes: &[bool; 3]) -> Option<bool> {
        let order = match (a, b) {
            (Datum::Int(a), Datum::Int(b)) => a.cmp(b),
            (Datum::Null, _) | (_, Datum::Null) => return None,
            (Datum::Float(a), Datum::Float(b)) => match a.partial_cmp(b) {
                Some(order) => order,
                None => return Some(self.compare_nan(outcomes)),
            },
            (Datum::List(a), Datum::List(b)) if self.args.iter().any(Expr::is_row_of_values) => {
                return compare_rows(a, b, outcomes);
            }
            _ => a.compare(b),
        };
        Some(outcomes[(order as i8 + 1) as usize])
    }

    /// Of NaN only `<>` holds, except that Flink takes any expression to be equal to itself.
    #[cold]
    fn compare_nan(&self, outcomes: &[bool; 3]) -> bool {
        if self.args[0] == self.args[1] { outcomes[1] } else { *outcomes == [true, false, true] }
    }

    /// Whether it is true. NULL and false need not be told apart, which spares making either.
    pub fn holds(&self, row: &[Datum]) -> Result<bool> {
        match (&self.kind, &self.args[..]) {
            (Kind::Compare(outcomes), [a, b]) => {
                if let Some((a, b)) = a.at_hand(row).zip(b.at_hand(row)) {
                    return Ok(self.compare(a, b, outcomes) == Some(true));
                }
            }
            (&Kind::Logic(decisive), args) => {
                for arg in args {
                    if arg.holds(row)? == decisive {
                        return Ok(decisive);
                    }
                }
                return Ok(!decisive);
            }
            _ => {}
        }
        Ok(self.value(row)?.is_true())
    }

    fn compute(&self, row: &[Datum]) -> Result<Datum> {
        let args = &self.args[..];
        match &self.kind {
            &Kind::Logic(decisive) => {
                let mut result = Datum::Bool(!decisive);
                for arg in args {
                    match *arg.value(row)? {
                        Datum::Bool(truth) if truth == decisive => return Ok(truth.into()),
                        Datum::Bool(_) => {}
                        _ => result = Datum::Null,
                    }
                }
                Ok(result)
            }
            Kind::Case => {
                for branch in args.chunks(2) {
                    if branch.len() == 1 || branch[0].holds(row)? {
                        return Ok(branch[branch.len() - 1].value(row)?.into_owned());
                    }
                }
                Ok(Datum::Null)
            }
            Kind::Choice => {
                let chosen = usize::try_from(args[0].value(row)?.int()).ok().filter(|&at| at > 0);
                match chosen.and_then(|at| args.get(at)) {
                    Some(result) => Ok(result.value(row)?.into_owned()),
                    None => Ok(Datum::Null),
                }
            }
            Kind::Coalesce => {
                let first = args
                    .iter()
                    .map(|arg| arg.value(row))
                    .find(|value| !value.as_ref().is_ok_and(|value| value.is_null()));
                Ok(first.transpose()?.unwrap_or_default().into_owned())
            }
            Kind::Compare(outcomes) => {
                Ok(self.compare(&*args[0].value(row)?, &*args[1].value(row)?, outcomes).into())
            }
            Kind::Call(callee) => {
                let mut values = SmallVec::<[Datum; 3]>::new();
                for arg in args {
                    match arg.value(row)? {
                        value if value.is_null() && !callee.takes_null => return Ok(Datum::Null),
                        value => values.push(value.into_owned()),
                    }
                }
                (callee.body)(&values).map_err(|error| error.context(callee.at))
            }
            Kind::Column(_) | Kind::Literal(_) | Kind::Outer(_) => unreachable!("they are not computed"),
        }
    }
}
