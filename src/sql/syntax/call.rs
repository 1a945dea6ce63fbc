//! Parses the call of a function, with the keywords that some have among their arguments.

use anyhow::Result;

use super::ast::{Ast, Call, Node};
use super::expression::cast;
use super::parser::Parser;
use crate::sql::value::Length;

impl Parser<'_> {
    pub fn call(&mut self) -> Result<Node> {
        let at = self.at();
        // An operator is a call too, but its arguments are checked only by the way it is written.
        if !self.is_plain_word() && !self.is("LEFT|RIGHT") {
            return Err(self.expected("a function's name"));
        }
        let name = self.take().to_uppercase();
        self.take();
        let is_distinct = self.choose("DISTINCT|ALL") == Some("DISTINCT");
        let mut call = Call { is_distinct, name, ..Call::default() };
        match &*call.name {
            "CAST" | "TRY_CAST" => {
                let value = self.expression()?;
                self.expect("AS")?;
                let to = self.data_type()?;
                self.expect(")")?;
                let node = cast(value, to.ty, call.name == "TRY_CAST");
                return Ok(if to.length == Length::Any {
                    node
                } else {
                    Node::Fit(Ast { node, at }.into(), to.length)
                });
            }
            "EXTRACT" | "TIMESTAMPDIFF" | "TIMESTAMPADD" => {
                call.args.push(Ast::word(&self.take(), at));
                self.expect("FROM|,")?;
            }
            "TRIM" => {
                call.args.push(Ast::word(self.choose("BOTH|LEADING|TRAILING").unwrap_or("BOTH"), at));
                self.eat("FROM");
            }
            _ => {}
        }
        self.arguments(&mut call)?;
        let returning = if call.name.starts_with("JSON_") { self.json_clauses(&mut call, at)? } else { None };
        self.null_treatment(&mut call);
        self.refuse_unsupported("ORDER BY")?;
        self.expect(")")?;
        self.refuse_unsupported("WITHIN GROUP")?;
        if self.eat("FILTER ( WHERE") {
            call.filter = Some(self.expression()?.into());
            self.expect(")")?;
        }
        self.null_treatment(&mut call);
        call.over = self.after("OVER", Parser::over)?.map(Box::new);
        Ok(match returning {
            Some(to) => cast(Ast { node: Node::Call(call), at }, to, true),
            None => Node::Call(call),
        })
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        while !self.is(")|RETURNING") {
            // Elsewhere `key` is a column's name.
            if call.name.starts_with("JSON_OBJECT") && !self.is("KEY VALUE") {
                self.eat("KEY");
            }
            call.args.push(if call.name == "POSITION" { self.sum()? } else { self.expression()? });
            if self.eat("TO") {
                let at = self.at();
                call.args.push(Ast::word(&self.take(), at));
            }
            if !self.eat(",|FROM|FOR|IN|PLACING|VALUE") {
                break;
            }
        }
        Ok(())
    }

    fn null_treatment(&mut self, call: &mut Call) {
        if let Some(words) = self.choose("IGNORE NULLS|RESPECT NULLS") {
            call.ignores_nulls = Some(words == "IGNORE NULLS");
        }
    }
}
