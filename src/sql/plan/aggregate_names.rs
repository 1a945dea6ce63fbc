//! The aggregate functions by name, and where a query calls them.

use super::Function;
use crate::sql::syntax::ast::{Ast, Call};

pub fn function(name: &str) -> Option<Function> {
    let variance = |takes_root| Function::Variance { is_sample: !name.ends_with("POP"), takes_root };
    Some(match name.split(' ').next()? {
        "COUNT" | "APPROX_COUNT_DISTINCT" => Function::Count,
        "SUM" | "SUM0" => Function::Sum,
        "AVG" => Function::Avg,
        "MIN" => Function::Min,
        "MAX" => Function::Max,
        "FIRST_VALUE" => Function::FirstValue,
        "LAST_VALUE" => Function::LastValue,
        "LISTAGG" => Function::Listagg(",".into()),
        "VAR_POP" | "VAR_SAMP" | "VARIANCE" => variance(false),
        "STDDEV_POP" | "STDDEV_SAMP" | "STDDEV" => variance(true),
        "ARRAY_AGG" | "JSON_ARRAYAGG" => Function::Gather,
        "COLLECT" | "PERCENTILE" | "JSON_OBJECTAGG" => Function::Tally,
        _ => return None,
    })
}

pub fn can_aggregate(call: &Call) -> bool {
    function(&call.name).is_some()
}

/// Whether it aggregates a group, and not a frame.
pub fn is_aggregate(call: &Call) -> bool {
    call.over.is_none() && can_aggregate(call)
}

pub fn aggregates<'a>(uses: &[&'a Ast]) -> Vec<&'a Ast> {
    let mut found = Vec::new();
    for ast in uses {
        ast.visit(&mut |part| found.extend(part.as_call().is_some_and(is_aggregate).then_some(part)));
    }
    found
}

pub fn has_aggregate(uses: &[&Ast]) -> bool {
    !aggregates(uses).is_empty()
}
