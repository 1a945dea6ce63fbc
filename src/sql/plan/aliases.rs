//! Spells out what a SELECT's clauses abbreviate: `*`, and the names and numbers of its items.

use anyhow::Result;

use super::Field;
use super::aggregate_names::{has_aggregate, is_aggregate};
use super::bind::find;
use crate::sql::syntax::ast::{Ast, Node, Select};
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

/// The items of a SELECT, each with its name.
pub struct Items<'a> {
    pub all: Vec<(Ast, String)>,
    /// The columns of its FROM.
    fields: &'a [Field],
}

impl<'a> Items<'a> {
    pub fn of(select: &Select, fields: &'a [Field]) -> Result<Items<'a>> {
        let mut all = Vec::new();
        for (ast, alias) in &select.items {
            let Node::Star(names) = &ast.node else {
                let own = if let Node::Name(parts) = &ast.node { parts.last().cloned() } else { None };
                all.push((ast.clone(), alias.clone().or(own).unwrap_or(format!("EXPR${}", all.len()))));
                continue;
            };
            for parts in starred(names, fields, ast)? {
                let name = parts.last().cloned().unwrap_or_default();
                let is_taken = all.iter().any(|item: &(Ast, String)| item.1 == name);
                all.push((
                    Ast { node: Node::Name(parts), at: ast.at },
                    if is_taken { name + "0" } else { name },
                ));
            }
        }
        Ok(Items { all, fields })
    }

    fn by_number(&self, ast: &Ast) -> Option<&Ast> {
        let Node::Number(ordinal) = &ast.node else { return None };
        Some(&self.all.get(ordinal.parse::<usize>().ok()?.checked_sub(1)?)?.0)
    }

    fn by_name(&self, ast: &Ast) -> Option<&Ast> {
        let Node::Name(parts) = &ast.node else { return None };
        let [name] = &parts[..] else { return None };
        self.all.iter().find(|item| item.1.eq_ignore_ascii_case(name)).map(|item| &item.0)
    }

    /// `ast` with each item in the place of its name. Unless items `come_first`, a column hides the item of its name.
    pub fn applied(&self, ast: &Ast, come_first: bool) -> Result<Ast> {
        let mut ast = ast.clone();
        ast.rewrite(&mut |part| {
            let Node::Name(parts) = &part.node else { return Ok(part.as_call().is_some_and(is_aggregate)) };
            let is_hidden = !come_first && !matches!(find(self.fields, parts, part.at), Ok(None));
            if let Some(item) = self.by_name(part).filter(|_| !is_hidden) {
                *part = item.clone();
            }
            Ok(true)
        })?;
        Ok(ast)
    }

    /// `is_current` is false for the plans before version 3, in which only a whole key could be an item's name.
    pub fn order_key(&self, ast: &Ast, is_current: bool) -> Result<Ast> {
        match self.by_number(ast).or(self.by_name(ast)) {
            Some(item) => Ok(item.clone()),
            None => self.applied(ast, is_current),
        }
    }

    /// Before version 3, a number was a constant.
    pub fn group_key(&self, ast: &Ast, is_current: bool) -> Result<Ast> {
        match self.by_number(ast).filter(|item| is_current && !has_aggregate(&[item])) {
            Some(item) => Ok(item.clone()),
            None => self.applied(ast, false),
        }
    }
}

/// The names that `*` stands for behind `names`.
fn starred(names: &[String], fields: &[Field], ast: &Ast) -> Result<Vec<Vec<String>>> {
    let is_shared = |field: &Field| {
        field.table.is_some() && fields.iter().any(|first| first.table.is_none() && first.name == field.name)
    };
    let is_chosen = |field: &&Field| match names.last() {
        _ if field.name.is_empty() || field.depth > 0 => false,
        Some(table) => field.table.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(table)),
        None => !is_shared(field),
    };
    let qualified = |field: &Field| field.table.iter().chain([&field.name]).cloned().collect();
    let columns: Vec<_> = fields.iter().filter(is_chosen).map(qualified).collect();
    if !columns.is_empty() {
        return Ok(columns);
    }
    if let Some((column, used)) = find(fields, names, ast.at)?
        && let (Type::Row(inner), true) = (&fields[column].ty, used == names.len())
    {
        return Ok(inner.iter().map(|(name, _)| [names, std::slice::from_ref(name)].concat()).collect());
    }
    refuse!(ast.at, "there is no table {}", names.last().map_or("for *", String::as_str))
}
