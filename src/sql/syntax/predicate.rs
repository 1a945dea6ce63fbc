//! Parses comparisons, and the other forms that give a truth, such as `IS NULL`, `IN` and `LIKE`.

use anyhow::Result;

use super::ast::{Ast, Node, Test};
use super::expression::QUERY;
use super::parser::Parser;
use super::{At, refuse};

const COMPARISONS: &str = "=|<>|!=|<|<=|>|>=";
const OTHERS: &str = "IS|IN|BETWEEN|LIKE|SIMILAR|OVERLAPS|NOT IN|NOT BETWEEN|NOT LIKE|NOT SIMILAR";

fn negated(value: Ast, is_negated: bool) -> Ast {
    let at = value.at;
    if is_negated { Ast::call("NOT", vec![value], at) } else { value }
}

impl Parser<'_> {
    pub fn negation(&mut self) -> Result<Ast> {
        if self.eat("NOT") {
            return Ok(negated(self.nested(Parser::negation)?, true));
        }
        let depth = self.depth;
        let mut value = self.sum()?;
        while self.is(COMPARISONS) || self.is(OTHERS) {
            self.deepen()?;
            value = self.predicate(value)?;
        }
        self.depth = depth;
        Ok(value)
    }

    fn predicate(&mut self, value: Ast) -> Result<Ast> {
        let at = self.at();
        if let Some(operator) = self.choose(COMPARISONS) {
            return self.comparison(if operator == "!=" { "<>" } else { operator }, value, at);
        }
        let is_test = self.eat("IS");
        let is_negated = self.eat("NOT");
        let forms = if is_test {
            "NULL|UNKNOWN|TRUE|FALSE|DISTINCT FROM|JSON"
        } else {
            "IN|BETWEEN|LIKE|SIMILAR TO|OVERLAPS"
        };
        let result = match self.expect(forms)? {
            "IN" if self.is(QUERY) => self.any("=", value, at)?,
            "IN" => Ast::call("IN", [vec![value], self.bracketed(Parser::expression)?].concat(), at),
            "BETWEEN" => self.between(value, at)?,
            name @ ("LIKE" | "SIMILAR TO") => {
                let pattern = self.sum()?;
                let escape = self.after("ESCAPE", Parser::sum)?;
                Ast::call(name, [value, pattern].into_iter().chain(escape).collect(), at)
            }
            "OVERLAPS" => Ast::call("OVERLAPS", [value.into_items(), self.sum()?.into_items()].concat(), at),
            "DISTINCT FROM" => negated(Ast::call("IS NOT DISTINCT FROM", vec![value, self.sum()?], at), true),
            "JSON" => {
                let kind = self.choose("VALUE|SCALAR|ARRAY|OBJECT").filter(|kind| *kind != "VALUE");
                Ast::call(
                    "IS JSON",
                    [value].into_iter().chain(kind.map(|kind| Ast::word(kind, at))).collect(),
                    at,
                )
            }
            word => Ast::call(&format!("IS {}", word.replace("UNKNOWN", "NULL")), vec![value], at),
        };
        Ok(negated(result, is_negated))
    }

    fn comparison(&mut self, operator: &'static str, value: Ast, at: At) -> Result<Ast> {
        let Some(quantifier) = self.sees("ALL (|ANY (|SOME (") else {
            return Ok(Ast::call(operator, vec![value, self.sum()?], at));
        };
        self.next += 1;
        if !self.is(QUERY) {
            refuse!(at, "ALL, ANY and SOME take a subquery; for a list, use IN");
        }
        if quantifier != "ALL (" {
            return self.any(operator, value, at);
        }
        // It holds for all rows if it fails for none.
        let opposite = match operator {
            "=" => "<>",
            "<>" => "=",
            "<" => ">=",
            "<=" => ">",
            ">" => "<=",
            _ => "<",
        };
        Ok(negated(self.any(opposite, value, at)?, true))
    }

    fn any(&mut self, operator: &'static str, value: Ast, at: At) -> Result<Ast> {
        let test = Test::Any(operator, value.into_items());
        Ok(Ast { node: Node::Subquery(test, self.bracketed_query()?.into()), at })
    }

    fn between(&mut self, value: Ast, at: At) -> Result<Ast> {
        let is_symmetric = self.choose("SYMMETRIC|ASYMMETRIC") == Some("SYMMETRIC");
        let low = self.sum()?;
        self.expect("AND")?;
        let high = self.sum()?;
        if is_symmetric {
            return Ok(Ast::call("BETWEEN SYMMETRIC", vec![value, low, high], at));
        }
        if !self.may_copy(&value) {
            return Ok(Ast::call("BETWEEN", vec![value, low, high], at));
        }
        // Each half may be a join's bound in time, or skip parts of a file.
        let halves =
            vec![Ast::call(">=", vec![value.clone(), low], at), Ast::call("<=", vec![value, high], at)];
        Ok(Ast::call("AND", halves, at))
    }
}
