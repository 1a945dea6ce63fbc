//! A plan as text, for people. Nothing that is stored depends on it.

use std::fmt::{self, Display, Formatter};

use super::catalog::Table;
use super::expr::{Expr, Kind};
use super::order::NO_LIMIT;
use super::over::{Analytic, Numbering, Over};
use super::refresh::Refresh;
use super::{Aggregate, Field, Join, Joining, Op, Plan, Rank, Shape, SortKey, Timing, Window};
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::ColumnSource;
use crate::sql::value::json;
use crate::sql::value::time::{DAY, HOUR, MILLI, MINUTE};

fn commas(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// A span of microseconds, in the largest unit that it is a multiple of.
fn span(micros: i64) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (1000 * MILLI, "s"), (MILLI, "ms")];
    let (size, unit) = units.into_iter().find(|(size, _)| micros % size == 0).unwrap_or((1, "µs"));
    format!("{} {unit}", micros / size)
}

/// What an operator's expressions call their columns.
struct Names(Vec<String>);

impl Names {
    /// A name that two columns have gets its table's in front.
    fn of(fields: &[&Field]) -> Names {
        let name = |(at, field): (usize, &&Field)| {
            let is_shared = fields.iter().filter(|other| other.name == field.name).count() > 1;
            match &field.table {
                _ if field.name.is_empty() => format!("${at}"),
                Some(table) if is_shared => format!("{table}.{}", field.name),
                _ => field.name.clone(),
            }
        };
        Names(fields.iter().enumerate().map(name).collect())
    }

    fn values(&self, values: &[Expr]) -> String {
        commas(values.iter().map(|value| self.value(value)))
    }

    fn value(&self, value: &Expr) -> String {
        let between = |sign: &str| {
            let operands: Vec<_> = value.args.iter().map(|arg| self.value(arg)).collect();
            format!("({})", operands.join(&format!(" {sign} ")))
        };
        let call = |name: &str| format!("{name}({})", self.values(&value.args));
        match &value.kind {
            Kind::Column(at) | Kind::Outer(at) => self.0[*at].clone(),
            Kind::Literal(constant) => {
                let mut spelt = Vec::new();
                json::write(constant, &value.ty, &mut spelt);
                String::from_utf8_lossy(&spelt).into_owned()
            }
            Kind::Logic(true) => between("OR"),
            Kind::Logic(false) => between("AND"),
            Kind::Compare(outcomes) => between(match outcomes {
                [true, false, false] => "<",
                [true, true, false] => "<=",
                [false, true, true] => ">=",
                [false, false, true] => ">",
                [true, false, true] => "<>",
                _ => "=",
            }),
            Kind::Case => call("CASE"),
            Kind::Choice => call("ELT"),
            Kind::Coalesce => call("COALESCE"),
            Kind::Call(callee) if value.args.len() == 2 && !callee.name.starts_with(char::is_alphabetic) => {
                between(&callee.name)
            }
            Kind::Call(callee) => call(&callee.name),
        }
    }

    fn read(&self, table: &Table, needed: &[bool]) -> String {
        let column = |at: usize| {
            let Field { name, ty, .. } = &table.fields[at];
            if let Some(value) = &table.computed[at] {
                format!("{name} AS {}", self.value(value))
            } else if let ColumnSource::Metadata(_, key, _) = &table.declared.columns[at].source {
                format!("{name} {ty} FROM {key}")
            } else {
                format!("{name} {ty}")
            }
        };
        let columns = (0..needed.len()).filter(|&at| needed[at]).map(column);
        let watermark = table.watermark.as_ref().map(|value| format!("WATERMARK {}", self.value(value)));
        format!("Read {}: {}", table.name, commas(columns.chain(watermark)))
    }

    fn window(&self, window: &Window, time: &Expr) -> String {
        let mut text = match window.shape {
            Shape::Hop { slide, size } if slide == size => format!("Window of {}", span(size)),
            Shape::Hop { slide, size } => format!("Window of {} every {}", span(size), span(slide)),
            Shape::Cumulate { step, size } => {
                format!("Window of up to {} in steps of {}", span(size), span(step))
            }
            Shape::Session { gap } => format!("Window until a gap of {}", span(gap)),
        };
        if window.offset != 0 {
            text += &format!(", offset by {},", span(window.offset));
        }
        format!("{text} by {}", self.value(time))
    }

    fn aggregate(&self, call: &Aggregate) -> String {
        let mut text = self.value(&call.value);
        if call.is_distinct {
            text.insert_str(0, "distinct ");
        }
        match &call.filter {
            Some(filter) => format!("{:?}({text}) if {}", call.function, self.value(filter)),
            None => format!("{:?}({text})", call.function),
        }
    }

    /// The left side has `width` columns.
    fn join(&self, join: &Join, width: usize) -> String {
        let mut text = match join.kind {
            Joining::Pairs(kind) => format!("{kind:?}"),
            Joining::Semi => "Semi".to_owned(),
            Joining::Mark => "Mark".to_owned(),
        };
        text += match join.timing {
            Timing::Always => " join",
            Timing::Interval(..) => " interval join",
            Timing::Versioned(_) => " temporal join",
        };
        let mut terms = Vec::new();
        for ([left, right], matches_null) in &join.keys {
            let sign = if *matches_null { "is" } else { "=" };
            terms.push(format!("{} {sign} {}", self.value(left), self.value(&right.moved(width as isize))));
        }
        terms.extend(join.conditions.iter().map(|condition| self.value(condition)));
        if terms.is_empty() { text } else { format!("{text} on {}", commas(terms)) }
    }

    fn order(&self, keys: &[SortKey]) -> Vec<String> {
        let mut order = Vec::new();
        for (value, descends, has_nulls_first) in keys {
            let direction = match (descends, has_nulls_first) {
                (false, true) => "",
                (false, false) => " nulls last",
                (true, false) => " desc",
                (true, true) => " desc nulls first",
            };
            order.push(self.value(value) + direction);
        }
        order
    }

    fn partitions(&self, partition: &[Expr], keys: &[SortKey], prefers_later: bool) -> String {
        let mut order = self.order(keys);
        order.push(if prefers_later { "arrival desc" } else { "arrival" }.to_owned());
        format!("each ({}) by {}", self.values(partition), commas(order))
    }

    fn rank(&self, rank: &Rank) -> String {
        let what = match rank.numbering {
            Numbering::Row => "Rows",
            Numbering::Rank => "Ranks",
            Numbering::Dense => "Dense ranks",
        };
        let last = rank
            .limit
            .filter(|&limit| limit != NO_LIMIT)
            .map_or("the last".into(), |limit| limit.to_string());
        let partitions = self.partitions(&rank.partition, &rank.order, rank.prefers_later);
        format!("{what} {} to {last} of {partitions}", rank.offset + 1)
    }

    fn over(&self, over: &Over) -> String {
        let is_time = over.measure.as_ref().is_some_and(|measure| !measure.ty.is_numeric());
        let call = |call: &Analytic| match call {
            Analytic::Aggregate(aggregate, frame) => {
                let end = |end: Option<i128>, unbounded: &str| match end {
                    None => unbounded.to_owned(),
                    Some(micros) if is_time && !frame.counts_rows && micros != 0 => span(micros as i64),
                    Some(offset) => offset.to_string(),
                };
                let unit = if frame.counts_rows { "rows" } else { "range" };
                format!(
                    "{} of {unit} {} to {}",
                    self.aggregate(aggregate),
                    end(frame.start, "first"),
                    end(frame.end, "last")
                )
            }
            Analytic::Number(numbering) => format!("{numbering:?} number"),
            Analytic::Shifted { value, offset, .. } => format!("{} of row {offset}", self.value(value)),
            Analytic::Ntile(buckets) => format!("Ntile({buckets})"),
            Analytic::PercentRank => "Percent rank".into(),
            Analytic::CumeDist => "Cumulative share".into(),
        };
        let partitions = self.partitions(&over.partition, &over.order, over.prefers_later);
        format!("Over {partitions}: {}", commas(over.calls.iter().map(call)))
    }
}

impl Plan {
    fn work(&self) -> String {
        let mut fields: Vec<_> = self.inputs.iter().flat_map(|input| &input.fields).collect();
        let width = self.inputs.first().map_or(0, |input| input.fields.len());
        if matches!(self.op, Op::Scan(..) | Op::Lookup(_)) {
            fields.extend(&self.fields[width..]);
        }
        let names = Names::of(&fields);
        let bracketed = |values: &Vec<Expr>| format!("({})", names.values(values));
        match &self.op {
            Op::Scan(table, needed) => names.read(table, needed),
            Op::Values(rows) => format!("Values {}", commas(rows.iter().map(bracketed))),
            Op::Project(rows) => {
                let lists: Vec<_> = rows.iter().map(|row| names.values(row)).collect();
                format!("Select {}", lists.join("; "))
            }
            Op::Filter(condition) => format!("Filter {}", names.value(condition)),
            Op::Union => "Union".to_owned(),
            Op::Unnest { list, is_outer: false, .. } => format!("Unnest {}", names.value(list)),
            Op::Unnest { list, is_outer: true, .. } => format!("Left unnest {}", names.value(list)),
            Op::Window { time, window, .. } => names.window(window, time),
            Op::Aggregate(aggregation) => {
                let calls = commas(aggregation.calls.iter().map(|call| names.aggregate(call)));
                format!("Aggregate {calls} by {}", bracketed(&aggregation.keys))
            }
            Op::Otherwise(row) => format!("Without any row, {}", bracketed(row)),
            Op::Join(join) if self.is_cross_product() => {
                format!("{}  [cross product]", names.join(join, width))
            }
            Op::Join(join) => names.join(join, width),
            Op::Watermark => "Current watermark".to_owned(),
            Op::Over(over) => names.over(over),
            Op::Recognize(recognize) => {
                let pattern: Vec<_> = recognize.variables.iter().map(|variable| &*variable.name).collect();
                let partitions = names.partitions(&recognize.partition, &recognize.order, false);
                format!("Match ({}) in {partitions}", pattern.join(" "))
            }
            Op::Sort(order) | Op::SortByTime(order) => format!("Sort by {}", commas(names.order(order))),
            Op::Lookup(lookup) if lookup.is_outer => {
                format!("Left look-up {} on {}", lookup.table.name, names.values(&lookup.conditions))
            }
            Op::Lookup(lookup) => {
                format!("Look-up {} on {}", lookup.table.name, names.values(&lookup.conditions))
            }
            Op::Rank(rank) => names.rank(rank),
            Op::Normalize(key) => {
                format!("Normalize by ({})", commas(key.iter().map(|&at| names.0[at].clone())))
            }
        }
    }

    /// Whether it tries each row of one side with each of the other, and both may have many.
    fn is_cross_product(&self) -> bool {
        matches!(&self.op, Op::Join(join) if join.keys.is_empty() && join.timing == Timing::Always)
            && self.inputs.iter().all(|input| !input.is_unique_by(&[]))
    }

    /// What it keeps, given that it has state.
    fn kept(&self) -> &'static str {
        let may_retract = self.inputs[0].flow() != Flow::Inserts;
        match &self.op {
            Op::Aggregate(aggregation) => match (&aggregation.closing, may_retract) {
                (Some(_), _) => "aggregates, until the watermark closes their window",
                (None, true) => "each group's aggregates, and the values of DISTINCT, MIN and MAX",
                (None, false) => "each group's aggregates and distinct values",
            },
            Op::Otherwise(_) => "the number of rows",
            Op::Join(Join { timing: Timing::Always, .. }) => "all rows of both sides",
            Op::Join(_) => "rows, until the watermark passes them",
            Op::Rank(_) if may_retract => "all rows",
            Op::Rank(_) => "each partition's first rows",
            Op::Over(over) if over.is_running => "each partition's aggregates, and the rows in its frame",
            Op::Recognize(recognize) if recognize.is_running => "the rows of matches that are under way",
            Op::Over(_) | Op::Recognize(_) | Op::Sort(_) => "all rows",
            Op::SortByTime(_) => "rows, until the watermark passes them",
            Op::Normalize(_) => "each key's row",
            _ => "what each row gave, to take that back",
        }
    }

    fn write(&self, indent: usize, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:indent$}{}", "", self.work())?;
        if self.has_state() {
            write!(f, "  [state: {}]", self.kept())?;
        }
        writeln!(f)?;
        self.inputs.iter().try_for_each(|input| input.write(indent + 2, f))
    }
}

impl Display for Refresh {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Write {}", self.name)?;
        if let Some(key) = self.key.as_ref().filter(|key| !key.is_empty()) {
            write!(f, " by ({})", commas(key.iter().map(|&at| self.fields()[at].name.clone())))?;
        }
        writeln!(
            f,
            ": {}",
            commas(self.fields().iter().map(|field| format!("{} {}", field.name, field.ty)))
        )?;
        self.plan.write(2, f)?;
        match self.plan.nodes().iter().filter(|plan| plan.has_state()).count() {
            0 => writeln!(f, "State: none"),
            count => writeln!(f, "State: {count} of the operators keep some"),
        }
    }
}
