//! SQL's operators and scalar functions. Each is a closure, chosen by its arguments' types.
//!
//! Types are settled while planning. So `price * 2` picks the decimal multiplication and its result's scale once,
//! and a row only calls that closure. The `table` says which module binds a name, and is the manual's list too.

mod arrays;
mod encodings;
mod gathered;
mod json;
mod json_path;
mod lists;
mod logic;
mod numbers;
mod patterns;
mod printf;
mod table;
mod text;
mod time;
mod url;

use std::sync::Arc;

use anyhow::{Result, ensure};
pub use gathered::finish;
pub use json::is_json;
pub use table::names;

use super::expr::{Callee, Expr, FIT_TO_LENGTH, Kind};
use crate::notice;
use crate::record::excerpt;
use crate::record::time::Zone;
use crate::sql::external::External;
use crate::sql::settings::Settings;
use crate::sql::syntax::{At, refuse};
use crate::sql::value::{self, Datum, Length, Type};

/// A call that is being bound.
pub struct Site<'a> {
    name: &'a str,
    args: Vec<Expr>,
    at: At,
    settings: &'a Settings,
    zone: Zone,
    takes_null: bool,
    is_volatile: bool,
}

/// `None` if the name is not one of this group's.
type Bound = Result<Option<Expr>>;

pub fn call(name: &str, args: Vec<Expr>, at: At, settings: &Settings) -> Result<Expr> {
    let mut site = Site::new(name, args, at, settings);
    for bind in table::binders(name) {
        if let Some(bound) = bind(&mut site)? {
            return Ok(bound);
        }
    }
    require(name, at)?;
    site.mismatch()
}

/// Refuses a name that no function of one row has.
pub fn require(name: &str, at: At) -> Result<()> {
    if table::binders(name).is_empty() {
        refuse!(
            at,
            "the function {name} is not supported; docs/reference/sql-functions.md lists those that are"
        );
    }
    Ok(())
}

/// It is never computed while planning, which runs no program.
pub fn external(program: &Arc<External>, args: Vec<Expr>, at: At, settings: &Settings) -> Result<Expr> {
    let types: Vec<_> = args.iter().map(|arg| arg.ty.clone()).collect();
    let reader = External::reader(&settings.zone)?;
    let own = program.clone();
    let callee = Callee {
        name: format!("{} BY PROGRAM", program.name.to_uppercase()),
        body: Box::new(move |args| own.call(args, &types, &reader)),
        takes_null: true,
        is_volatile: false,
        program: Some(program.clone()),
        at,
    };
    Ok(Expr { kind: Kind::Call(Arc::new(callee)), args, ty: program.ty.clone() })
}

pub fn cast(value: Expr, to: &Type, is_try: bool, at: At, settings: &Settings) -> Result<Expr> {
    let from = value.ty.clone();
    let is_unchanged = match (&from, to) {
        (Type::Int(a), Type::Int(b)) | (Type::Time(a), Type::Time(b)) => a <= b,
        (Type::Timestamp(a), Type::Timestamp(b)) | (Type::Instant(a), Type::Instant(b)) => a <= b,
        (Type::Decimal(p1, s1), Type::Decimal(p2, s2)) => s1 == s2 && p1 <= p2,
        _ => from == *to || from == Type::Null,
    };
    if is_unchanged {
        return Ok(Expr { ty: to.clone(), ..value });
    }
    if !value::is_castable(&from, to) {
        refuse!(at, "{from} cannot be cast to {to}");
    }
    let name = format!("{}CAST AS {to}", if is_try { "TRY_" } else { "" });
    let target = to.clone();
    let own_zone = settings.zone.clone();
    let body = move |args: &[Datum]| {
        value::cast(&args[0], &from, &target, &own_zone)
            .or_else(|error| if is_try { Ok(Datum::Null) } else { Err(error) })
    };
    Ok(Site::new(&name, vec![value], at, settings).make(to.clone(), body))
}

/// Cuts or pads what a CAST has given.
pub fn fit(value: Expr, length: &Length, at: At, settings: &Settings) -> Expr {
    if let (Length::AtMost(most), Some(longest)) = (length, longest_text(&value))
        && longest <= *most
    {
        return value;
    }
    let name = format!("{FIT_TO_LENGTH} {length}");
    let ty = value.ty.clone();
    let length = length.clone();
    Site::new(&name, vec![value], at, settings).make(ty.clone(), move |args| Ok(length.fit(&args[0], &ty)))
}

/// Cuts or pads a value for a sink's column, as Flink does. Nobody has asked for that, so a cut is warned of.
pub fn fit_for_sink(value: Expr, length: &Length, column: &str, at: At, settings: &Settings) -> Expr {
    let name = format!("{FIT_TO_LENGTH} {length}");
    let ty = value.ty.clone();
    let length = length.clone();
    let warning = format!(
        "{at}: a value is too long for the sink's column {column}, and is cut, as in Flink; declare the column STRING"
    );
    let has_warned = std::sync::Once::new();
    Site::new(&name, vec![value], at, settings).make(ty.clone(), move |args| {
        let fitted = length.fit(&args[0], &ty);
        if fitted.text().len() < args[0].text().len() {
            has_warned.call_once(|| notice::warn(&warning));
        }
        Ok(fitted)
    })
}

/// A condition that holds if `cut` is all of `whole`, and otherwise fails.
pub fn is_uncut(whole: Expr, cut: Expr, at: At, settings: &Settings) -> Expr {
    Site::new("IS UNCUT", vec![whole, cut], at, settings).lenient().make(Type::Boolean, |args| {
        ensure!(
            args[0] == args[1],
            "a CAST cuts '{}', which is in the result's key, so two rows might get the same key; raise the length, GROUP BY the CAST, or give the sink a PRIMARY KEY",
            excerpt(args[0].text())
        );
        Ok(true.into())
    })
}

/// How many characters a whole number that is cast to text may have, with its sign.
fn longest_text(value: &Expr) -> Option<usize> {
    match &value.args[..] {
        [Expr { ty: Type::Int(bits), .. }] if value.callee().ends_with("CAST AS STRING") => {
            Some((i64::MIN >> (64 - bits)).to_string().len())
        }
        _ => None,
    }
}

/// Casts all of `values` to the type that they have in common.
pub fn unify<'e>(
    values: impl IntoIterator<Item = &'e mut Expr>,
    at: At,
    settings: &Settings,
) -> Result<Type> {
    let values: Vec<_> = values.into_iter().collect();
    let mut common = Type::Null;
    for Expr { ty, .. } in values.iter().map(|value| &**value) {
        common = match (common.common(ty), &common, ty) {
            (Some(common), ..) => common,
            (_, Type::Text, other) | (_, other, Type::Text) if other.is_moment() => {
                Type::Timestamp(6).common(other).unwrap_or(Type::Null)
            }
            (_, Type::Text, other @ (Type::Date | Type::Time(_)))
            | (_, other @ (Type::Date | Type::Time(_)), Type::Text) => other.clone(),
            _ => refuse!(at, "{common} and {ty} do not go together; add a CAST"),
        };
    }
    for value in values {
        *value = cast(value.clone(), &common, false, at, settings)?;
    }
    Ok(common)
}

/// Something made of an argument's text: once if that is a constant, and otherwise for each row.
enum Prepared<T> {
    Constant(T),
    Varying(usize, fn(&str) -> Result<T>),
}

impl<T> Prepared<T> {
    fn try_with<R>(&self, args: &[Datum], work: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        self.with(args, work)?
    }

    fn with<R>(&self, args: &[Datum], work: impl FnOnce(&T) -> R) -> Result<R> {
        match self {
            Prepared::Constant(made) => Ok(work(made)),
            Prepared::Varying(at, make) => Ok(work(&make(args[*at].text())?)),
        }
    }
}

impl<'a> Site<'a> {
    fn new(name: &'a str, args: Vec<Expr>, at: At, settings: &'a Settings) -> Site<'a> {
        Site { name, args, at, settings, zone: settings.zone.clone(), takes_null: false, is_volatile: false }
    }

    fn ty(&self, at: usize) -> Type {
        self.args.get(at).map_or(Type::Null, |arg| arg.ty.clone())
    }

    fn mismatch<T>(&self) -> Result<T> {
        let types: Vec<_> = self.args.iter().map(|arg| arg.ty.to_string()).collect();
        refuse!(
            self.at,
            "{} does not take ({}); check its arguments, or add a CAST",
            self.name,
            types.join(", ")
        )
    }

    fn count(&mut self, counts: std::ops::RangeInclusive<usize>) -> Result<&mut Self> {
        if counts.contains(&self.args.len()) { Ok(self) } else { self.mismatch() }
    }

    /// Requires arguments of these types, or of ones that Flink converts by itself. So many at the end may be left out.
    fn takes(&mut self, types: &[Type], optional: usize) -> Result<&mut Self> {
        self.count(types.len() - optional..=types.len())?;
        let fits = |(arg, to): (&Expr, &Type)| match to {
            Type::Int(_) => matches!(arg.ty, Type::Int(_) | Type::Null),
            Type::Double => arg.ty.is_numeric() || arg.ty == Type::Null,
            Type::Text => arg.ty.item(0) == &arg.ty,
            _ => value::is_castable(&arg.ty, to) && !arg.ty.is_numeric(),
        };
        if !self.args.iter().zip(types).all(fits) {
            return self.mismatch();
        }
        for (arg, to) in self.args.iter_mut().zip(types) {
            *arg = cast(arg.clone(), to, false, self.at, self.settings)?;
        }
        Ok(self)
    }

    /// Gives argument `at` this value if it is left out.
    fn default(&mut self, at: usize, value: impl Into<Datum>, ty: Type) -> &mut Self {
        if self.args.len() == at {
            self.args.push(Expr::literal(value, ty));
        }
        self
    }

    fn require(&mut self, is_met: bool) -> Result<&mut Self> {
        if is_met { Ok(self) } else { self.mismatch() }
    }

    fn cast(&mut self, at: usize, to: &Type) -> Result<&mut Self> {
        self.args[at] = cast(self.args[at].clone(), to, false, self.at, self.settings)?;
        Ok(self)
    }

    /// Whether the plan is of a version that may differ from what the first two releases computed.
    fn is_current(&self) -> bool {
        self.settings.plan_version >= 3
    }

    fn constant(&self, at: usize) -> Result<Datum> {
        match self.args.get(at).and_then(Expr::as_literal) {
            Some(value) => Ok(value.clone()),
            None => refuse!(self.at, "argument {} of {} must be a constant", at + 1, self.name),
        }
    }

    fn prepare<T>(&self, at: usize, make: fn(&str) -> Result<T>) -> Result<Prepared<T>> {
        match self.args[at].as_literal().filter(|text| !text.is_null()) {
            Some(text) => make(text.text()).map(Prepared::Constant).map_err(|error| error.context(self.at)),
            None => Ok(Prepared::Varying(at, make)),
        }
    }

    fn unify(&mut self) -> Result<Type> {
        unify(&mut self.args, self.at, self.settings)
    }

    fn lenient(&mut self) -> &mut Self {
        self.takes_null = true;
        self
    }

    fn volatile(&mut self) -> &mut Self {
        self.is_volatile = true;
        self
    }

    /// A call of constants is computed now, unless that fails: it may be in a branch that is never taken.
    fn make(&mut self, ty: Type, body: impl Fn(&[Datum]) -> Result<Datum> + Send + Sync + 'static) -> Expr {
        let Site { name, takes_null, is_volatile, at, .. } = *self;
        let callee = Callee {
            name: name.to_owned(),
            body: Box::new(body),
            takes_null,
            is_volatile,
            program: None,
            at,
        };
        let call = Expr { kind: Kind::Call(Arc::new(callee)), args: std::mem::take(&mut self.args), ty };
        let is_constant = !is_volatile && call.args.iter().all(|arg| arg.as_literal().is_some());
        match is_constant.then(|| call.value(&[]).map(std::borrow::Cow::into_owned)) {
            Some(Ok(value)) => Expr::literal(value, call.ty),
            _ => call,
        }
    }

    fn tries<R: Into<Datum>>(
        &mut self,
        ty: Type,
        body: impl Fn(&[Datum]) -> Result<R> + Send + Sync + 'static,
    ) -> Bound {
        Ok(Some(self.make(ty, move |args| body(args).map(Into::into))))
    }

    fn gives<R: Into<Datum>>(
        &mut self,
        ty: Type,
        body: impl Fn(&[Datum]) -> R + Send + Sync + 'static,
    ) -> Bound {
        self.tries(ty, move |args| Ok(body(args)))
    }

    fn special(&mut self, kind: Kind, ty: Type) -> Bound {
        Ok(Some(Expr { kind, args: std::mem::take(&mut self.args), ty }))
    }
}
