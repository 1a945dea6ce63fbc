//! Parses the clauses of the JSON functions, such as `DEFAULT 0 ON ERROR`.
//!
//! They become further arguments, or a part of the function's name. A call that has only the defaults gains neither.

use anyhow::Result;

use super::ast::{Ast, Call, Node};
use super::parser::Parser;
use super::{At, refuse};
use crate::sql::value::Type;

impl Parser<'_> {
    /// Gives the type that the result is to be cast to.
    pub fn json_clauses(&mut self, call: &mut Call, at: At) -> Result<Option<Type>> {
        let returning = self.after("RETURNING", Parser::data_type)?.map(|written| written.ty);
        match &*call.name {
            "JSON_VALUE" => {
                let behaviours = self.behaviours("NULL|ERROR|DEFAULT", "NULL", at)?;
                call.args.extend(behaviours.into_iter().flatten());
            }
            "JSON_EXISTS" => {
                let behaviours = self.behaviours("TRUE|FALSE|UNKNOWN|ERROR", "FALSE", at)?;
                call.args.extend(behaviours.into_iter().flatten());
            }
            "JSON_QUERY" => {
                let wrapper = self.wrapper()?;
                let behaviours = self.behaviours("NULL|ERROR|EMPTY ARRAY|EMPTY OBJECT", "NULL", at)?;
                let gives_array = matches!(returning, Some(Type::Array(_)));
                if wrapper != "WITHOUT" || behaviours.is_some() || gives_array {
                    call.args.extend(behaviours.unwrap_or_else(|| usual("NULL", at)));
                    call.args.extend([Ast::word(wrapper, at), Ast { node: Node::Bool(gives_array), at }]);
                }
            }
            name => {
                let default = if name.starts_with("JSON_ARRAY") { "ABSENT ON NULL" } else { "NULL ON NULL" };
                if let Some(clause) = self.choose("NULL ON NULL|ABSENT ON NULL").filter(|it| *it != default) {
                    call.name = format!("{name} {clause}");
                }
            }
        }
        Ok(returning)
    }

    fn wrapper(&mut self) -> Result<&'static str> {
        let kind = match self.choose("WITHOUT|WITH CONDITIONAL|WITH UNCONDITIONAL|WITH") {
            None => return Ok("WITHOUT"),
            Some("WITHOUT") => "WITHOUT",
            Some("WITH CONDITIONAL") => "CONDITIONAL",
            Some(_) => "UNCONDITIONAL",
        };
        self.eat("ARRAY");
        self.expect("WRAPPER").map(|_| kind)
    }

    /// For ON EMPTY and then for ON ERROR: one of the `choices`, and the value of DEFAULT.
    fn behaviours(&mut self, choices: &str, default: &str, at: At) -> Result<Option<[Ast; 4]>> {
        let mut behaviours = usual(default, at);
        let mut is_usual = true;
        while let Some(choice) = self.choose(choices) {
            let value = if choice == "DEFAULT" { self.expression()? } else { Ast { node: Node::Null, at } };
            let is_on_empty = self.expect("ON EMPTY|ON ERROR")? == "ON EMPTY";
            if is_on_empty && default == "FALSE" {
                refuse!(at, "JSON_EXISTS takes only ON ERROR");
            }
            let place = if is_on_empty { 0 } else { 2 };
            behaviours[place] = Ast::word(choice, at);
            behaviours[place + 1] = value;
            is_usual &= choice == default;
        }
        Ok(if is_usual { None } else { Some(behaviours) })
    }
}

fn usual(default: &str, at: At) -> [Ast; 4] {
    let null = Ast { node: Node::Null, at };
    [Ast::word(default, at), null.clone(), Ast::word(default, at), null]
}
