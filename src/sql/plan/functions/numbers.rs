//! Arithmetic. Integers wrap around and decimals take their scale as in Flink.

use std::sync::{Mutex, PoisonError};

use anyhow::ensure;

use super::{Bound, Site, cast};
use crate::notice;
use crate::sql::value::{Datum, Type, decimal, wrap};

pub fn bind(site: &mut Site) -> Bound {
    const DOUBLE: Type = Type::Double;
    let of_double = |site: &mut Site, function: fn(f64) -> f64| {
        site.takes(&[DOUBLE], 0)?.gives(DOUBLE, move |args| function(args[0].float()))
    };
    match site.name {
        "+" | "-" | "*" | "/" | "%" => arithmetic(site, site.name.as_bytes()[0]),
        "MOD" => arithmetic(site.count(2..=2)?, b'%'),
        "NEGATE" | "ABS" | "SIGN" | "FLOOR" | "CEIL" | "CEILING" | "ROUND" | "TRUNCATE"
            if !site.ty(0).is_numeric() =>
        {
            site.mismatch()
        }
        "NEGATE" => unary(site, i128::wrapping_neg, |number| -number),
        "ABS" => unary(site, i128::wrapping_abs, f64::abs),
        "SIGN" => {
            let one = decimal::power(site.ty(0).scale()).unwrap_or(1);
            unary(
                site,
                move |number| number.signum() * one,
                |number| if number == 0.0 { 0.0 } else { number.signum() },
            )
        }
        "FLOOR" | "CEIL" | "CEILING" | "ROUND" | "TRUNCATE" => round(site),
        "SQRT" => of_double(site, f64::sqrt),
        "EXP" => of_double(site, f64::exp),
        "LOG" if site.args.len() == 2 => site
            .takes(&[DOUBLE, DOUBLE], 0)?
            .gives(DOUBLE, |args| args[1].float().ln() / args[0].float().ln()),
        "LN" | "LOG" => of_double(site, f64::ln),
        "LOG2" => of_double(site, |number| number.ln() / std::f64::consts::LN_2),
        "LOG10" => of_double(site, f64::log10),
        "SIN" => of_double(site, f64::sin),
        "COS" => of_double(site, f64::cos),
        "TAN" => of_double(site, f64::tan),
        "COT" => of_double(site, |angle| 1.0 / angle.tan()),
        "SINH" => of_double(site, f64::sinh),
        "COSH" => of_double(site, f64::cosh),
        "TANH" => of_double(site, f64::tanh),
        "ASIN" => of_double(site, f64::asin),
        "ACOS" => of_double(site, f64::acos),
        "ATAN" => of_double(site, f64::atan),
        "DEGREES" => of_double(site, f64::to_degrees),
        "RADIANS" => of_double(site, f64::to_radians),
        "ATAN2" => {
            site.takes(&[DOUBLE, DOUBLE], 0)?.gives(DOUBLE, |args| args[0].float().atan2(args[1].float()))
        }
        "E" => site.takes(&[], 0)?.gives(DOUBLE, |_| std::f64::consts::E),
        "RAND" if !site.args.is_empty() => seeded(site.takes(&[Type::INT], 0)?, DOUBLE),
        "RAND_INTEGER" if site.args.len() == 2 => seeded(site.takes(&[Type::INT, Type::INT], 0)?, Type::INT),
        "POWER" | "POW" => {
            site.takes(&[DOUBLE, DOUBLE], 0)?.gives(DOUBLE, |args| args[0].float().powf(args[1].float()))
        }
        "PI" => site.takes(&[], 0)?.gives(DOUBLE, |_| std::f64::consts::PI),
        "RAND" => site.takes(&[], 0)?.volatile().gives(DOUBLE, |_| fastrand::f64()),
        "RAND_INTEGER" => site
            .takes(&[Type::INT], 0)?
            .volatile()
            .gives(Type::INT, |args| fastrand::i64(0..args[0].int().max(1))),
        _ => Ok(None),
    }
}

/// The generator of `java.util.Random`, so that a seed gives the numbers that it gives in Flink.
struct JavaRandom(u64);

impl JavaRandom {
    const FACTOR: u64 = 0x5_DEEC_E66D;

    fn new(seed: i64) -> JavaRandom {
        JavaRandom(seed as u64 ^ JavaRandom::FACTOR)
    }

    fn bits(&mut self, count: u32) -> i64 {
        self.0 = self.0.wrapping_mul(JavaRandom::FACTOR).wrapping_add(11) % (1 << 48);
        (self.0 >> (48 - count)) as i64
    }

    /// A fraction, or with a `bound` a whole number below it.
    fn next(&mut self, bound: Option<i64>) -> Datum {
        let Some(bound) = bound else {
            return Datum::Float(((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64);
        };
        loop {
            let bits = self.bits(31);
            if bound & (bound - 1) == 0 {
                return Datum::Int((bound * bits) >> 31);
            }
            if bits - bits % bound + bound - 1 <= i32::MAX.into() {
                return Datum::Int(bits % bound);
            }
        }
    }
}

/// A constant seed starts one sequence for all rows. Any other starts one for each.
fn seeded(site: &mut Site, ty: Type) -> Bound {
    let shared = site.args[0].as_literal().map(|seed| Mutex::new(JavaRandom::new(seed.int())));
    if shared.is_some() {
        site.volatile();
    }
    site.gives(ty, move |args| {
        let bound = args.get(1).map(|bound| bound.int().max(1));
        match &shared {
            Some(random) => random.lock().unwrap_or_else(PoisonError::into_inner).next(bound),
            None => JavaRandom::new(args[0].int()).next(bound),
        }
    })
}

fn narrowed(number: f64, ty: &Type) -> f64 {
    if *ty == Type::Float { (number as f32).into() } else { number }
}

fn unary(
    site: &mut Site,
    exact: impl Fn(i128) -> i128 + Send + Sync + 'static,
    float: fn(f64) -> f64,
) -> Bound {
    let ty = site.count(1..=1)?.ty(0);
    site.gives(ty.clone(), move |args| match (&args[0], &ty) {
        (&Datum::Int(number), &Type::Int(bits)) => Datum::Int(wrap(exact(number.into()) as i64, bits)),
        (&Datum::Decimal(number), _) => Datum::Decimal(exact(number)),
        (other, _) => Datum::Float(float(other.float())),
    })
}

fn arithmetic(site: &mut Site, operator: u8) -> Bound {
    let divides = matches!(operator, b'/' | b'%');
    let a = site.ty(0);
    let b = site.ty(1);
    match a.common(&b).filter(Type::is_numeric) {
        None => site.mismatch(),
        Some(Type::Int(bits)) => {
            site.tries(if operator == b'%' && b != Type::Null { b } else { Type::Int(bits) }, move |args| {
                let a = args[0].int();
                let b = args[1].int();
                ensure!(!(divides && b == 0), "division by zero; NULLIF(divisor, 0) gives NULL instead");
                let exact = match operator {
                    b'+' => a.wrapping_add(b),
                    b'-' => a.wrapping_sub(b),
                    b'*' => a.wrapping_mul(b),
                    b'/' => a.wrapping_div(b),
                    _ => a.wrapping_rem(b),
                };
                Ok(wrap(exact, bits))
            })
        }
        Some(common @ Type::Decimal(..)) => {
            let [(p1, s1), (p2, s2)] = [a, b].map(|ty| ty.digits().or(common.digits()).unwrap_or_default());
            let wider = s1.max(s2);
            let quotient_scale = 6.max(s1 + p2 + 1);
            let ty = match operator {
                b'*' => Type::decimal(p1 + p2 + 1, s1 + s2),
                b'/' => Type::decimal(p1 - s1 + s2 + quotient_scale, quotient_scale),
                b'%' => Type::decimal((p1 - s1).min(p2 - s2) + wider, wider),
                _ => Type::decimal((p1 - s1).max(p2 - s2) + wider + 1, wider),
            };
            let (precision, scale) = ty.digits().unwrap_or_default();
            let at = site.at;
            site.gives(ty, move |args| {
                let [a, b] = [&args[0], &args[1]].map(Datum::exact);
                // A sum that divides may be zero only until its next change comes, and no job could get past an error.
                if divides && b == 0 {
                    notice::warn_once(format_args!(
                        "{at}: a DECIMAL is divided by zero, which gives NULL; NULLIF(divisor, 0) says that this is meant"
                    ));
                    return None;
                }
                let exact = match operator {
                    b'+' => decimal::add((a, s1), (b, s2), scale),
                    b'-' => decimal::add((a, s1), (-b, s2), scale),
                    b'*' => decimal::multiply((a, s1), (b, s2), scale),
                    b'/' => decimal::divide((a, s1), (b, s2), scale),
                    _ => decimal::remainder((a, s1), (b, s2), scale),
                };
                exact.and_then(|exact| decimal::fit(exact, precision as u8))
            })
        }
        Some(_) => {
            let ty = site.unify()?;
            site.gives(ty.clone(), move |args| {
                let a = args[0].float();
                let b = args[1].float();
                narrowed(
                    [a + b, a - b, a * b, a / b, a % b]
                        [b"+-*/".iter().position(|own| *own == operator).unwrap_or(4)],
                    &ty,
                )
            })
        }
    }
}

/// A float is rounded by its decimal digits.
fn round(site: &mut Site) -> Bound {
    let from = site.ty(0);
    let way = site.name.as_bytes()[0];
    let takes_digits = matches!(way, b'R' | b'T');
    site.count(1..=1 + usize::from(takes_digits))?.default(1, 0_i64, Type::INT);
    site.args[1] = cast(site.args[1].clone(), &Type::INT, false, site.at, site.settings)?;
    let rounded = move |number: i128, dropped: i32| match (way, decimal::power(dropped)) {
        (b'R', _) => decimal::shifted(number, -dropped).unwrap_or(0),
        (b'F', Some(unit)) => number.div_euclid(unit),
        (b'C', Some(unit)) => -(-number).div_euclid(unit),
        (_, unit) => unit.map_or(0, |unit| number / unit),
    };
    let Some((precision, scale)) = from.digits() else {
        return site.gives(from.clone(), move |args| {
            let number = args[0].float();
            let digits = args[1].int().clamp(-30, 30) as i32;
            let text =
                if from == Type::Float { format!("{:e}", number as f32) } else { format!("{number:e}") };
            let exact = decimal::parse(&text, digits + 18).map(|exact| rounded(exact, 18));
            let result =
                exact.and_then(|exact| format!("{exact}e{}", -digits).parse().ok()).unwrap_or(number);
            narrowed(
                if way == b'F' {
                    number.floor()
                } else if way == b'C' {
                    number.ceil()
                } else {
                    result
                },
                &from,
            )
        });
    };
    let digits = site.constant(1)?.int().clamp(-38, scale.into()) as i32;
    let ty =
        match from {
            Type::Decimal(..) if digits < scale => Type::decimal(
                (i32::from(takes_digits) + precision - scale + digits.max(0))
                    .clamp(1, 38)
                    .max(if takes_digits { 0 } else { precision }),
                digits.max(0),
            ),
            _ => from,
        };
    site.gives(ty.clone(), move |args| {
        let result = decimal::shifted(rounded(args[0].exact(), scale - digits), -digits.min(0));
        if let Type::Int(bits) = ty {
            Datum::from(result.map(|result| wrap(result as i64, bits)))
        } else {
            result.into()
        }
    })
}
