//! The `datagen` connector. A row's values follow from its number, so a run that is repeated makes the same.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use super::options::Options;
use crate::format::{Chunk, Origin};
use crate::io::{Source, Step};
use crate::record::Object;
use crate::sql::syntax::refuse;
use crate::sql::value::{Datum, Type, decimal, json, time};

const CHUNK_ROWS: u64 = 2000;
const MAX_VALUES: usize = 100_000;

struct Field {
    name: String,
    ty: Type,
    /// Set if it counts, from the first number to the last.
    sequence: Option<RangeInclusive<i64>>,
    /// Of integers. A float would not hold a BIGINT's bounds.
    whole_range: Option<RangeInclusive<i64>>,
    /// Of other numbers.
    range: Option<(f64, f64)>,
    length: usize,
    /// Whether the length is only the most.
    length_varies: bool,
    /// An array's element, a map's key and value, or a row's fields.
    items: Vec<Field>,
    max_past: i64,
    null_rate: f64,
}

pub struct Generator {
    fields: Vec<Field>,
    pub rows: Option<u64>,
    rate: Option<f64>,
    /// How many rows have been made, by earlier runs too.
    pub made: u64,
    /// When this run made its first row, and that row's number.
    started: Option<(Instant, u64)>,
    origin: Arc<Origin>,
}

impl Generator {
    pub fn new(options: &mut Options) -> Result<Generator> {
        let mut rows = options.number::<u64>("number-of-rows")?;
        let mut fields = Vec::new();
        for (name, ty) in options.columns() {
            let field = Field::new(name, ty, options)?;
            if let Some(sequence) = &field.sequence {
                let len = (i128::from(*sequence.end()) + 1 - i128::from(*sequence.start())).max(0) as u64;
                rows = Some(rows.map_or(len, |rows| rows.min(len)));
            }
            fields.push(field);
        }
        // Flink's default would only slow down a sequence that ends.
        let rate = options.number("rows-per-second")?.or(rows.is_none().then_some(10_000.0));
        let origin = Arc::new(Origin { name: options.table.name.last().to_owned(), ..Origin::default() });
        Ok(Generator { fields, rows, rate, made: 0, started: None, origin })
    }
}

impl Field {
    /// Takes only the options that its kind and type have a use for, so that the others are refused.
    fn new(name: &str, ty: &Type, options: &mut Options) -> Result<Field> {
        let key = |part: &str| format!("fields.{name}.{part}");
        let at = options.table.name.at;
        let mut field = Field {
            name: name.to_owned(),
            ty: ty.clone(),
            sequence: None,
            whole_range: None,
            range: None,
            length: 100,
            length_varies: false,
            items: Vec::new(),
            max_past: 0,
            null_rate: 0.0,
        };
        if options.choice(&key("kind"), "random sequence")? == 1 {
            let first = options.require(&key("start"))?.number()?;
            field.sequence = Some(first..=options.require(&key("end"))?.number()?);
            return Ok(field);
        }
        field.null_rate = options.number(&key("null-rate"))?.unwrap_or(0.0);
        match ty {
            &Type::Int(bits) => {
                let greatest = i64::MAX >> (64 - bits);
                let least = options.number(&key("min"))?;
                let most = options.number(&key("max"))?;
                field.whole_range =
                    least.or(most).map(|_| least.unwrap_or(-greatest - 1)..=most.unwrap_or(greatest));
            }
            _ if ty.is_numeric() => {
                let greatest = match ty.digits() {
                    Some((precision, scale)) => 10_f64.powi(precision - scale) - 1.0,
                    None => f32::MAX.into(),
                };
                let least = options.number(&key("min"))?;
                let most = options.number(&key("max"))?;
                field.range = least.or(most).map(|_| (least.unwrap_or(-greatest), most.unwrap_or(greatest)));
            }
            Type::Text | Type::Binary => {
                field.length = options.number::<u16>(&key("length"))?.unwrap_or(100).into();
                field.length_varies = options.truth(&key("var-len"))?;
            }
            Type::Array(_) | Type::Map(_) | Type::Row(_) => {
                let names = match ty {
                    Type::Row(fields) => fields.iter().map(|(name, _)| &**name).collect(),
                    Type::Array(_) => vec!["element"],
                    _ => vec!["key", "value"],
                };
                let is_row = matches!(ty, Type::Row(_));
                field.length =
                    if is_row { 1 } else { options.number::<u16>(&key("length"))?.unwrap_or(3).into() };
                for (number, item) in names.into_iter().enumerate() {
                    field.items.push(Field::new(&format!("{name}.{item}"), ty.item(number), options)?);
                }
                if field.items.iter().any(|item| item.sequence.is_some()) || field.most_values() > MAX_VALUES
                {
                    refuse!(at, "within {name}, datagen makes no sequence, and at most {MAX_VALUES} values");
                }
            }
            Type::Boolean => {}
            _ => field.max_past = options.duration(&key("max-past"))?.unwrap_or(0) * time::MILLI,
        }
        if field.whole_range.as_ref().is_some_and(RangeInclusive::is_empty)
            || field.range.is_some_and(|(least, most)| least > most)
        {
            refuse!(at, "'{}' is above '{}'", key("min"), key("max"));
        }
        Ok(field)
    }

    fn most_values(&self) -> usize {
        if self.items.is_empty() {
            1
        } else {
            self.length * self.items.iter().map(Field::most_values).sum::<usize>()
        }
    }

    fn write(&self, number: u64, rng: &mut Rng, out: &mut Vec<u8>) {
        match &self.sequence {
            Some(sequence) => {
                json::write(&sequence.start().wrapping_add(number as i64).into(), &Type::BIGINT, out)
            }
            None => json::write(&self.random(rng), &self.ty, out),
        }
    }

    fn random(&self, rng: &mut Rng) -> Datum {
        let within = |rng: &mut Rng, (least, most): (f64, f64)| least + rng.f64() * (most - least);
        let past = |rng: &mut Rng| time::now() - rng.i64(0..=self.max_past);
        match (&self.ty, self.range) {
            _ if self.null_rate > 0.0 && rng.f64() < self.null_rate => Datum::Null,
            (&Type::Int(bits), _) => match self.whole_range.clone() {
                Some(range) => rng.i64(range).into(),
                None => crate::sql::value::wrap(rng.i64(..), bits).into(),
            },
            (Type::Decimal(_, scale), Some(range)) => {
                decimal::parse(&format!("{:e}", within(rng, range)), (*scale).into()).into()
            }
            (&Type::Decimal(precision, _), None) => {
                rng.i128(0..decimal::power(precision.into()).unwrap_or(1)).into()
            }
            (Type::Float | Type::Double, range) => within(rng, range.unwrap_or((0.0, 1e9))).into(),
            (Type::Boolean, _) => rng.bool().into(),
            (Type::Text | Type::Binary, _) => {
                let length = if self.length_varies {
                    rng.usize(self.length.min(1)..=self.length)
                } else {
                    self.length
                };
                (0..length).map(|_| rng.digit(16)).collect::<String>().into()
            }
            (Type::Array(_) | Type::Map(_) | Type::Row(_), _) => {
                let items = self.items.iter().cycle().take(self.length * self.items.len());
                Datum::of_list(items.map(|item| item.random(rng)).collect(), &self.ty)
            }
            (Type::Date, _) => (past(rng) / time::DAY).into(),
            _ => past(rng).into(),
        }
    }
}

impl Source for Generator {
    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        let (since, first) = *self.started.get_or_insert((Instant::now(), self.made));
        let due = self
            .rate
            .map_or(u64::MAX, |rate| first.saturating_add(1 + (since.elapsed().as_secs_f64() * rate) as u64));
        let end = due.min(self.rows.unwrap_or(u64::MAX)).min(self.made + CHUNK_ROWS);
        if self.rows.is_some_and(|rows| self.made >= rows) {
            return Ok(Step::Closed);
        } else if end <= self.made {
            std::thread::sleep(Duration::from_millis(5));
            return Ok(Step::Idle);
        }
        chunk.refill(&self.origin, self.made + 1, |lines| {
            for number in self.made..end {
                let mut rng =
                    Rng::with_seed(xxhash_rust::xxh3::xxh3_64_with_seed(self.origin.name.as_bytes(), number));
                Object::write(lines, |row| {
                    for field in &self.fields {
                        field.write(number, &mut rng, row.named(&field.name));
                    }
                });
                lines.push(b'\n');
            }
        });
        self.made = end;
        Ok(Step::Chunk)
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        Ok(Some(self.made.into()))
    }
}
