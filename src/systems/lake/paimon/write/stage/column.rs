//! One column of a table that is being written, and how its type may widen.

use crate::io::backend::Kinds;
use crate::record::schema::Type;
use crate::record::time::Zone;
use crate::record::{Kind, Value, number, same_name};
use crate::systems::lake::paimon::meta::options::split_names;
use crate::systems::lake::paimon::meta::{Engine, Options, types};
use crate::systems::lake::rows::{Field, cast, parse};

/// A guessed decimal has at least a BIGINT's digits before its point, so that its type seldom changes.
const WHOLE_DIGITS: i64 = 19;
const MOST_DIGITS: i64 = 38;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// `None` until the table's schema has it.
    pub stored: Option<Field>,
    /// `Null` while nothing is known.
    pub ty: Type,
    /// The kinds of value that it has held, if its type is a guess.
    pub kinds: Option<Kinds>,
    pub role: Role,
    /// Whether it places a row. Such a column never changes once it is stored.
    pub is_placing: bool,
    /// Whether a row must give it a value.
    pub is_required: bool,
}

/// What the table's merge does with a column's values.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Compared,
    Summed,
    Truth,
    Listed,
}

/// What a column must hold.
#[derive(Clone)]
pub struct Need {
    pub ty: Type,
    pub kinds: Kinds,
    /// Whether a schema gives the type.
    pub is_declared: bool,
}

impl Need {
    pub fn declared(ty: &Type) -> Need {
        Need {
            ty: types::storable(ty).unwrap_or(Type::Null),
            kinds: Kinds::NONE,
            is_declared: *ty != Type::Null,
        }
    }
}

impl Role {
    pub fn of(name: &str, options: &Options) -> Role {
        let names_it = |list: &str| split_names(list).iter().any(|own| same_name(own, name));
        let mut orderings = options
            .columns_with("sequence-group")
            .map(|(list, _)| list)
            .chain(options.text("sequence.field"));
        if orderings.any(names_it) {
            return Role::Compared;
        }
        let own = options.columns_with("aggregate-function").find(|(column, _)| same_name(column, name));
        let is_aggregated = matches!(options.engine(), Ok(Engine::Aggregation));
        let default = options.text("fields.default-aggregate-function").filter(|_| is_aggregated);
        match own.map(|(_, function)| function).or(default) {
            Some("sum" | "product") => Role::Summed,
            Some("min" | "max") => Role::Compared,
            Some("bool_and" | "bool_or") => Role::Truth,
            Some("listagg") => Role::Listed,
            _ => Role::Plain,
        }
    }
}

#[inline]
fn kinds_of(value: Value) -> Kinds {
    match value.kind() {
        Kind::Null => Kinds::NONE,
        Kind::Bool => Kinds::BOOL,
        Kind::Number => Kinds::NUMBERS,
        Kind::Nested => Kinds::NESTED,
        Kind::Text | Kind::Quoted | Kind::Escaped => Kinds::TEXT,
    }
}

fn type_of_number(text: &str) -> Type {
    if text.parse::<i64>().is_ok() {
        return Type::BIGINT;
    }
    let Some(number) = number::parse(text) else { return Type::Text };
    let scale = number.fractional_digit_count().max(0);
    let precision = (number.digits() as i64 - number.fractional_digit_count()).max(WHOLE_DIGITS) + scale;
    if precision > MOST_DIGITS { Type::Text } else { Type::Decimal(precision as u8, scale as u8) }
}

impl Column {
    pub fn new(name: &str, role: Role, is_placing: bool) -> Column {
        let name = name.to_owned();
        Column {
            name,
            stored: None,
            ty: Type::Null,
            kinds: Some(Kinds::NONE),
            role,
            is_placing,
            is_required: false,
        }
    }

    /// Whether it keeps a value that is not NULL, as it is.
    #[inline]
    pub fn takes(&self, value: Value, zone: &Zone) -> bool {
        let is_known_kind = self.kinds.is_none_or(|kinds| kinds.has(kinds_of(value)));
        match &self.stored {
            Some(field) if field.ty.has_items() && field.ty == self.ty => {
                let text = value.text().unwrap_or_default();
                parse::fits(value, &field.ty, zone)
                    && parse::write(&text, field, zone, &mut Vec::new()).is_some()
            }
            _ if is_known_kind => parse::fits(value, &self.ty, zone),
            // The text 7 from a CSV file is no reason to turn a column of numbers into text.
            Some(field) => field.ty != Type::Text && parse::fits(value, &field.ty, zone),
            None => false,
        }
    }

    /// What it would take to keep `value`, whose schema may have `declared` a type.
    pub fn need_for(&self, value: Value, declared: Option<&Type>, zone: &Zone) -> Need {
        let kinds = kinds_of(value);
        if let Some(ty) = declared.and_then(types::storable).filter(|ty| parse::fits(value, ty, zone)) {
            return Need { ty, kinds, is_declared: true };
        }
        let text = value.text().unwrap_or_default();
        let is_computed = matches!(self.role, Role::Compared | Role::Summed);
        let finer = match self.ty {
            Type::Date | Type::Timestamp(_) => Some(Type::Timestamp(6)),
            Type::Instant(_) => Some(Type::Instant(6)),
            Type::Time(_) => Some(Type::Time(3)),
            Type::Float => Some(Type::Double),
            _ => None,
        };
        let ty = match finer.filter(|ty| parse::fits(value, ty, zone)) {
            Some(ty) => ty,
            None if self.role == Role::Listed => Type::Text,
            None if value.kind() == Kind::Bool || self.role == Role::Truth => Type::Boolean,
            None if value.kind() == Kind::Number || (is_computed && number::is_number(&text)) => {
                type_of_number(&text)
            }
            // As text, two spellings of a time would not compare.
            None if self.role == Role::Compared && zone.written(&text).is_ok() => time_type_of(&text),
            None => Type::Text,
        };
        Need { ty, kinds, is_declared: false }
    }

    /// False if it cannot be made to meet `need`. A mirror's columns follow their source, to text if need be.
    #[must_use]
    pub fn widen(&mut self, need: &Need, is_mirror: bool) -> bool {
        let ty = match (&self.ty, &need.ty) {
            (own, other)
                if self.role == Role::Compared
                    && self.kinds.is_some()
                    && own.is_moment()
                    && other.is_moment() =>
            {
                own.clone()
            }
            (own, other) => types::storable(&own.widened(other)).unwrap_or(Type::Null),
        };
        if ty != self.ty && !self.may_become(&ty, need, is_mirror) {
            return false;
        }
        let is_first = self.ty == Type::Null && self.stored.is_none();
        self.kinds =
            self.kinds.filter(|_| !(is_first && need.is_declared)).map(|kinds| kinds.and(need.kinds));
        self.ty = ty;
        true
    }

    fn may_become(&self, ty: &Type, need: &Need, is_mirror: bool) -> bool {
        let suits_role = match self.role {
            Role::Summed => ty.is_numeric(),
            Role::Truth => *ty == Type::Boolean,
            Role::Compared => self.ty == Type::Null || *ty != Type::Text,
            Role::Plain | Role::Listed => true,
        };
        let Some(stored) = &self.stored else { return suits_role };
        // A type that somebody chose is widened only by another that was chosen, and never given up for text.
        let is_free = self.kinds.is_some() || is_mirror || (need.is_declared && *ty != Type::Text);
        suits_role && is_free && !self.is_placing && cast::is_safe(&stored.ty, ty)
    }

    /// What it asks of the same column in another version of the schema.
    pub fn as_need(&self) -> Need {
        Need { ty: self.ty.clone(), kinds: self.kinds.unwrap_or_default(), is_declared: self.kinds.is_none() }
    }

    /// The type that it is stored with if the table needs it before it has had a value.
    pub fn type_without_values(&self) -> Type {
        match self.role {
            Role::Summed | Role::Compared => Type::BIGINT,
            Role::Truth => Type::Boolean,
            Role::Plain | Role::Listed => Type::Text,
        }
    }
}

fn time_type_of(text: &str) -> Type {
    let has_offset = text.get(10..).is_some_and(|clock| clock.contains(['Z', '+', '-']));
    if has_offset { Type::Instant(6) } else { Type::Timestamp(6) }
}
