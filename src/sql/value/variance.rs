//! The state of a variance: the sum of the values and that of their squares, both without any rounding.
//!
//! A variance is the small difference of two large numbers. With rounded sums, that of ten epoch seconds in a
//! row comes out as 0, and a large value that is taken back leaves its rounding behind for ever.
//!
//! The sums are of a decimal's digits, without its point.

use smallvec::SmallVec;

use super::{Datum, decimal};
use crate::notice;

/// A number as the sum of floats that have no binary digit in common, the smallest first. This is
/// Shewchuk's "expansion". Two or three are the rule.
#[derive(Clone, Default)]
struct Exact(SmallVec<[f64; 8]>);

impl Exact {
    fn of_integer(number: i128) -> Exact {
        const PIECE_BITS: u32 = 48;
        let mut exact = Exact::default();
        let mut rest = number.unsigned_abs();
        let mut unit = number.signum() as f64;
        while rest > 0 {
            exact.add((rest % (1 << PIECE_BITS)) as u64 as f64 * unit);
            rest >>= PIECE_BITS;
            unit *= (1_u64 << PIECE_BITS) as f64;
        }
        exact
    }

    fn add(&mut self, mut term: f64) {
        self.0.retain(|part| {
            let sum = *part + term;
            let taken_of_term = sum - *part;
            *part = (*part - (sum - taken_of_term)) + (term - taken_of_term);
            term = sum;
            *part != 0.0
        });
        if term != 0.0 {
            self.0.push(term);
        }
    }

    fn add_product(&mut self, a: &Exact, b: &Exact) {
        for &a in &a.0 {
            for &b in &b.0 {
                let product = a * b;
                self.add(a.mul_add(b, -product));
                self.add(product);
            }
        }
    }

    fn times(&self, other: &Exact) -> Exact {
        let mut product = Exact::default();
        product.add_product(self, other);
        product
    }

    fn rounded(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, part| sum + part)
    }
}

/// The square of a larger value, times two counts of rows, might not fit a float.
const LARGEST: f64 = 1e130;

#[derive(Default)]
pub struct Sums {
    /// How many values are NaN, infinite or beyond [`LARGEST`]. They are only counted, so that they can be
    /// taken back.
    unbounded: i64,
    values: Exact,
    squares: Exact,
}

impl Sums {
    /// `stored` stands for `count` values, each with `scale` digits behind its point.
    pub fn load(stored: &Datum, count: i64, scale: i32) -> Sums {
        let floats = |parts: &[Datum]| Exact(parts.iter().map(Datum::float).collect());
        match stored.list() {
            [Datum::Int(unbounded), Datum::Int(len), parts @ ..] => {
                let (values, squares) = parts.split_at((*len as usize).min(parts.len()));
                Sums { unbounded: *unbounded, values: floats(values), squares: floats(squares) }
            }
            [Datum::Float(values), Datum::Float(squares)] => {
                Sums::of_format_1(*values, *squares, count, scale)
            }
            _ => Sums::default(),
        }
    }

    /// Format 1 has the two sums rounded, and with a decimal's point.
    #[cold]
    fn of_format_1(values: f64, squares: f64, count: i64, scale: i32) -> Sums {
        let unit = decimal::power(scale).unwrap_or(1) as f64;
        let without_point = |sum: f64, unit: f64| if scale > 0 { (sum * unit).round() } else { sum };
        let mut sums = Sums::default();
        if count == 1 {
            sums.add(&without_point(values, unit).into(), 1);
            return sums;
        }
        // Whole numbers of up to 53 bits were never rounded.
        let is_exact = squares.fract() == 0.0 && squares < 2_f64.powi(f64::MANTISSA_DIGITS as i32);
        // A float has 16 digits. If the spread lies within the last 7, few of its own are right.
        let spread = squares - values * values / count as f64;
        let is_lost = !spread.is_finite() || (squares > 1e9 && spread < squares * 1e-9);
        if is_lost && !is_exact {
            notice::warn_once(
                "an earlier release saved a variance or standard deviation with too few digits; run once with --full to make it exact",
            );
        }
        if !spread.is_finite() {
            return Sums { unbounded: count, ..sums };
        }
        sums.values.add(without_point(values, unit));
        sums.squares.add(without_point(squares, unit * unit));
        sums
    }

    pub fn save(&self) -> Datum {
        let head = [self.unbounded, self.values.0.len() as i64].map(Datum::Int);
        let parts = self.values.0.iter().chain(&self.squares.0).copied().map(Datum::Float);
        Datum::List(head.into_iter().chain(parts).collect())
    }

    /// A negative `weight` takes the value back.
    pub fn add(&mut self, value: &Datum, weight: i64) {
        let value = match *value {
            Datum::Float(number) if number.abs() < LARGEST => Exact([number].into_iter().collect()),
            Datum::Float(_) => {
                self.unbounded += weight;
                return;
            }
            _ => Exact::of_integer(value.exact()),
        };
        let weighted = value.times(&Exact::of_integer(weight.into()));
        for &part in &weighted.0 {
            self.values.add(part);
        }
        self.squares.add_product(&weighted, &value);
    }

    pub fn merge(&mut self, other: &Sums) {
        self.unbounded += other.unbounded;
        for &part in &other.values.0 {
            self.values.add(part);
        }
        for &part in &other.squares.0 {
            self.squares.add(part);
        }
    }

    /// Of floats.
    pub fn sum(&self) -> f64 {
        if self.unbounded == 0 { self.values.rounded() } else { f64::NAN }
    }

    /// A sample has at least two values.
    pub fn variance(&self, count: i64, is_sample: bool, scale: i32) -> f64 {
        if self.unbounded != 0 {
            return f64::NAN;
        }
        let mut spread = self.squares.times(&Exact::of_integer(count.into()));
        spread.add_product(&self.values, &self.values.times(&Exact::of_integer(-1)));
        let unit = decimal::power(scale).unwrap_or(1) as f64;
        let divisor = count as f64 * (count - i64::from(is_sample)) as f64 * unit * unit;
        // Only the rounded sums of format 1 can leave less than nothing.
        let spread = spread.rounded();
        if spread < 0.0 { 0.0 } else { spread / divisor }
    }
}

#[cfg(test)]
mod tests {
    use bigdecimal::{BigDecimal, ToPrimitive};

    use super::*;

    /// By the definition, in decimals of any length.
    fn slow_variance(values: &[Datum]) -> f64 {
        let exact = |value: &Datum| match *value {
            Datum::Float(number) => BigDecimal::try_from(number).unwrap(),
            _ => BigDecimal::from(value.exact()),
        };
        let count = BigDecimal::from(values.len() as u64);
        let sum: BigDecimal = values.iter().map(exact).sum();
        let squares: BigDecimal = values.iter().map(|value| (exact(value) * &count - &sum).square()).sum();
        squares.to_f64().unwrap() / (values.len() as f64).powi(3)
    }

    #[test]
    fn values_that_come_and_go_leave_the_variance_of_the_rest() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let base =
                [0, 1_700_000_000, 1_700_000_000_000_000, -9_000_000_000_000_000_000][random.usize(..4)];
            let mut stored = Datum::Null;
            let mut values = Vec::new();
            for _ in 0..40 {
                let mut sums = Sums::load(&stored, values.len() as i64, 0);
                if values.len() > 1 && random.u8(..3) == 0 {
                    sums.add(&values.swap_remove(random.usize(..values.len())), -1);
                } else {
                    let value = match (seed % 2, random.u8(..10)) {
                        (0, 0) => Datum::Decimal(random.i128(..) / 2),
                        (0, _) => Datum::Decimal(base + random.i128(0..10)),
                        (_, 0) => Datum::Float(random.f64() * 1e40),
                        _ => Datum::Float(base as f64 + random.f64()),
                    };
                    sums.add(&value, 2);
                    values.extend([value.clone(), value]);
                }
                stored = sums.save();
                let found = sums.variance(values.len() as i64, false, 0);
                let expected = slow_variance(&values);
                assert!((found - expected).abs() <= expected * 1e-14, "seed {seed}: {found} for {expected}");
            }
        }
    }

    #[test]
    fn the_sums_of_format_1_carry_on() {
        // 1.5 and 2.5, of a DECIMAL(5, 1).
        let stored = Datum::List([Datum::Float(4.0), Datum::Float(8.5)].into());
        let mut sums = Sums::load(&stored, 2, 1);
        assert_eq!(sums.variance(2, false, 1), 0.25);
        sums.add(&Datum::Decimal(15), -1);
        sums.add(&Datum::Decimal(65), 1);
        assert_eq!(Sums::load(&sums.save(), 2, 1).variance(2, true, 1), 8.0);
    }
}
