//! The lengths in a type such as `VARCHAR(10)`. As in Flink, CAST and sinks heed them, and a source does not.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Datum, Type};

#[derive(Clone, PartialEq)]
pub enum Length {
    Any,
    /// Of VARCHAR and VARBINARY. What is longer is cut.
    AtMost(usize),
    /// Of CHAR and BINARY. What is shorter is padded, too.
    Exactly(usize),
    /// Of an array's element, a map's key and value, or a row's fields.
    Items(Vec<Length>),
}

impl Length {
    pub fn of_items(items: Vec<Length>) -> Length {
        if items.iter().all(|item| *item == Length::Any) { Length::Any } else { Length::Items(items) }
    }

    /// Whether Flink would write a value that is declared so without a cast.
    pub fn holds(&self, other: &Length) -> bool {
        match (self, other) {
            (Length::Any | Length::Items(_), _) => true,
            (Length::AtMost(most), Length::AtMost(len) | Length::Exactly(len)) => len <= most,
            _ => self == other,
        }
    }

    /// Cuts or pads a value of type `ty`.
    pub fn fit(&self, value: &Datum, ty: &Type) -> Datum {
        let is_padded = matches!(self, Length::Exactly(_));
        match (self, value) {
            (Length::Items(lengths), Datum::List(items)) => {
                let fit_item = |(at, item)| Length::fit(&lengths[at % lengths.len()], item, ty.item(at));
                Datum::of_list(items.iter().enumerate().map(fit_item).collect(), ty)
            }
            (&(Length::AtMost(len) | Length::Exactly(len)), Datum::Text(base64)) if *ty == Type::Binary => {
                let mut bytes = BASE64_STANDARD.decode(&**base64).unwrap_or_default();
                if is_padded || bytes.len() > len {
                    bytes.resize(len, 0);
                }
                BASE64_STANDARD.encode(bytes).into()
            }
            (&(Length::AtMost(len) | Length::Exactly(len)), Datum::Text(text)) => {
                if is_padded {
                    return Datum::Text(text.chars().chain(std::iter::repeat(' ')).take(len).collect());
                }
                let end = text.char_indices().nth(len).map_or(text.len(), |(at, _)| at);
                Datum::of_text(&text[..end])
            }
            _ => value.clone(),
        }
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Length::Any => f.write_str("ANY"),
            Length::AtMost(len) => write!(f, "AT MOST {len}"),
            Length::Exactly(len) => write!(f, "{len}"),
            Length::Items(items) => {
                let items: Vec<_> = items.iter().map(Length::to_string).collect();
                write!(f, "<{}>", items.join(", "))
            }
        }
    }
}
