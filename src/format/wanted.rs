//! What a tool will use of an input. A source may leave the rest out, and never has to.
//!
//! Parquet and ORC then decode only some columns, and skip the row groups whose statistics rule them out.

use std::sync::Arc;

use crate::record::schema::Type;
use crate::record::time::{Window, Zone};
use crate::record::{field, same_name};

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// `None` for all. The fields that the tools add always come.
    pub columns: Option<Arc<[String]>>,
    /// The tool drops every insert that fails one of these.
    pub filters: Arc<[Filter]>,
    /// Whether an input without records is still to give its schema, in a chunk without any.
    pub schema_alone: bool,
    /// Whether the tool only looks for the columns' types. A file that states them all may then leave out its rows.
    pub types_alone: bool,
}

impl Wanted {
    pub fn columns<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Wanted {
        Wanted {
            columns: Some(names.into_iter().map(|name| name.as_ref().to_owned()).collect()),
            ..Wanted::default()
        }
    }

    /// Every column of the records whose time in `column` lies in `window`.
    pub fn window(column: &str, window: Window, zone: &Zone) -> Wanted {
        if window.is_unbounded() {
            return Wanted::default();
        }
        let filter = Filter { column: column.to_owned(), test: Test::Within(window, zone.clone()) };
        Wanted { filters: Arc::new([filter]), ..Wanted::default() }
    }

    pub fn has_column(&self, name: &str) -> bool {
        field::is_metadata(name)
            || self.columns.as_ref().is_none_or(|columns| columns.iter().any(|own| same_name(own, name)))
    }
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub column: String,
    pub test: Test,
}

#[derive(Clone, Debug)]
pub enum Test {
    /// The value is a time in the window. NULL makes a bad record, which must be read to be reported.
    Within(Window, Zone),
    /// The value has this text, or as a number its value.
    Equals(String),
    /// Read as `ty`, the value is at least `least` and at most `greatest`, in the units of
    /// [`Scalar::Count`](crate::record::schema::exact::Scalar::Count).
    Between { ty: Type, least: i128, greatest: i128 },
    /// Read as text, the value is exactly this.
    IsText(String),
}
