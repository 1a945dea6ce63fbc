//! A column of a table, or a part of one. It is known by its id, which outlasts a change of its name.

use crate::record::schema::Type;

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub ty: Type,
    pub is_required: bool,
    pub length: Length,
    /// An array's element, a map's key and value, or a row's fields.
    pub children: Vec<Field>,
}

/// What a type of text or bytes says of its values' length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Any,
    AtMost(usize),
    Exactly(usize),
    /// Text that files hold as 16 bytes.
    Uuid,
}

impl Field {
    /// One that has no children.
    pub fn plain(id: i32, name: &str, ty: Type) -> Field {
        Field { id, name: name.to_owned(), ty, is_required: false, length: Length::Any, children: Vec::new() }
    }

    pub fn array(id: i32, name: &str, element: Field) -> Field {
        let ty = Type::Array(element.ty.clone().into());
        Field { children: vec![element], ..Field::plain(id, name, ty) }
    }

    pub fn map(id: i32, name: &str, key: Field, value: Field) -> Field {
        let ty = Type::Map((key.ty.clone(), value.ty.clone()).into());
        Field { children: vec![Field { is_required: true, ..key }, value], ..Field::plain(id, name, ty) }
    }

    pub fn row(id: i32, name: &str, children: Vec<Field>) -> Field {
        let ty = Type::Row(children.iter().map(|child| (child.name.clone(), child.ty.clone())).collect());
        Field { children, ..Field::plain(id, name, ty) }
    }
}
