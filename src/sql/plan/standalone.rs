//! Binds an expression that stands in no script, such as one that a flag gives.

use std::path::Path;

use anyhow::Result;

use super::aggregate_names::can_aggregate;
use super::bind::Binder;
use super::catalog::Catalog;
use super::expr::Expr;
use super::planner::Planner;
use super::{Field, functions};
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::{Ast, Node};
use crate::sql::syntax::refuse;

/// Refuses what is wrong with it whatever the types of its columns are.
pub fn check(ast: &Ast) -> Result<()> {
    let mut parts = Vec::new();
    ast.visit(&mut |part| parts.push(part));
    for part in parts {
        match &part.node {
            Node::Subquery(..) => refuse!(part.at, "a subquery needs other rows; use view-refresh"),
            Node::Call(call) if call.over.is_some() || can_aggregate(call) => {
                refuse!(part.at, "{} needs other rows; use view-refresh", call.name)
            }
            Node::Call(call) => functions::require(&call.name, part.at)?,
            _ => {}
        }
    }
    Ok(())
}

pub fn bind(ast: &Ast, fields: &[Field], is_condition: bool, settings: &Settings) -> Result<Expr> {
    let planner = Planner::new(Catalog::new(Path::new(""), false), settings.clone());
    let mut binder = Binder::over(&planner, fields, &[], ast.at);
    if is_condition { binder.condition(ast) } else { binder.value(ast) }
}
