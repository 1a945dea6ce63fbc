//! Plans the FROM clause: tables, joins, lookups and UNNEST.

use std::sync::Arc;

use anyhow::Result;

use super::bind::{self, Binder};
use super::catalog::Table;
use super::dependent;
use super::expr::{EQUAL, Expr};
use super::planner::Planner;
use super::{Field, Joining, Lookup, Op, Plan, Role, Timing};
use crate::sql::connect::scan_range;
use crate::sql::syntax::ast::{Ast, From, JoinKind, JoinOn, Name, Node, Query, Source, TableUse};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::Type;

fn named(mut plan: Plan, from: &From) -> Result<Plan> {
    plan.rename(&from.columns, from.at)?;
    let own =
        if let Source::Table(used, _) = &from.source { Some(used.name.last().to_owned()) } else { None };
    if !matches!(from.source, Source::Join { .. }) {
        // A query without a name still needs one that tells its columns from those of USING.
        let table = from.alias.clone().or(own).unwrap_or(format!("query at {}", from.at));
        for field in &mut plan.fields {
            field.table = Some(table.clone());
        }
    }
    Ok(plan)
}

/// The names that USING lists, or that NATURAL finds. The left side has `width` of the `fields`.
fn shared_names(fields: &[Field], width: usize, on: &JoinOn) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    match on {
        JoinOn::Using(listed) => names.clone_from(listed),
        JoinOn::Natural => {
            for Field { name, .. } in fields[..width].iter().filter(|it| it.depth == 0 && !it.name.is_empty())
            {
                let is_shared = fields[width..].iter().any(|other| other.name.eq_ignore_ascii_case(name));
                if is_shared && !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
        JoinOn::Nothing | JoinOn::Condition(_) => {}
    }
    names
}

impl Planner {
    /// In a subquery that is planned over a `domain`, that is like one more table before the first.
    pub fn from(&self, from: &From, domain: Option<&Plan>) -> Result<Plan> {
        if let Source::Join { kind: kind @ (JoinKind::Inner | JoinKind::Left), sides, on } = &from.source {
            return self.join(*kind, self.from(&sides[0], domain)?, &sides[1], on, from.at);
        }
        if let Some(domain) = domain {
            return self.join(JoinKind::Inner, domain.clone(), from, &JoinOn::Nothing, from.at);
        }
        let plan = match &from.source {
            Source::Table(used, None) => self.table(used)?,
            Source::Table(_, Some(time)) => {
                refuse!(time.at, "FOR SYSTEM_TIME AS OF is supported only on the right of a JOIN")
            }
            Source::Query(query) | Source::Lateral(query) => self.query(query)?,
            Source::Unnest { list, is_numbered } => {
                return self.unnest(Plan::one_row(from.at), (list, *is_numbered), from, false);
            }
            Source::Window { input, partition, call } => {
                let mut binder = Binder::new(self, self.from(input, None)?, &[]);
                binder.window(call, Some(partition), from.at).map(|()| binder.plan)?
            }
            Source::Match(input, clause) => self.recognize(self.from(input, None)?, clause, from.at)?,
            Source::Join { kind, sides, on } => {
                return self.join(*kind, self.from(&sides[0], None)?, &sides[1], on, from.at);
            }
        };
        named(plan, from)
    }

    pub fn view(&self, name: &Name) -> Option<Plan> {
        let views = self.views.borrow();
        let full = self.catalog.full_name(name);
        let is_named = |own: &str| {
            own.eq_ignore_ascii_case(&full)
                || (name.parts.len() == 1 && own.eq_ignore_ascii_case(name.last()))
        };
        views.iter().rfind(|view| is_named(&view.0)).map(|view| view.1.clone())
    }

    fn table(&self, used: &TableUse) -> Result<Plan> {
        let name = &used.name;
        if let Some(plan) = self.view(name) {
            if !used.options.is_empty() {
                refuse!(name.at, "the OPTIONS hint needs a table, and {} is a view", name.last());
            }
            return Ok(plan);
        }
        let table = self.use_table(used)?;
        let is_upsert = table.source(&self.settings)?.is_upsert;
        let scan = Plan {
            op: Op::Scan(table.clone(), Vec::new()),
            inputs: Vec::new(),
            fields: table.fields.clone(),
            at: name.at,
        };
        let mut plan =
            if is_upsert { scan.then(Op::Normalize(table.key.clone()), [], name.at) } else { scan };
        if let Some((column, bounds)) = scan_range(&table.declared)? {
            let mut binder = Binder::over(self, &plan.fields, &[], name.at);
            let column = binder.value(&Ast { node: Node::Name(vec![column.value]), at: column.at })?;
            for (operator, bound) in [">=", "<="].into_iter().zip(bounds) {
                let bound = Expr::literal(bound, Type::BIGINT);
                plan = plan.filter(binder.call(operator, vec![column.clone(), bound], name.at)?);
            }
        }
        Ok(plan)
    }

    fn unnest(
        &self,
        left: Plan,
        (list, is_numbered): (&Ast, bool),
        from: &From,
        is_outer: bool,
    ) -> Result<Plan> {
        let mut binder = Binder::over(self, &left.fields, &[], from.at);
        let mut list = binder.value(list)?;
        // A multiset is a map of counts, and only its one column's name tells it from any other map.
        if matches!(&list.ty, Type::Map(pair) if pair.1 == Type::INT)
            && from.columns.len() == 1 + usize::from(is_numbered)
        {
            list = super::functions::finish("ELEMENTS", vec![list], from.at, &self.settings)?;
        }
        let mut added = match (&list.ty, list.ty.item(0)) {
            (Type::Array(_), Type::Row(fields)) => {
                fields.iter().map(|(name, ty)| Field::new(name, ty.clone())).collect()
            }
            (Type::Array(_), element) => {
                vec![Field::new(from.alias.as_deref().unwrap_or("EXPR$0"), element.clone())]
            }
            (Type::Map(_), key) => {
                vec![Field::new("KEY", key.clone()), Field::new("VALUE", list.ty.item(1).clone())]
            }
            (other, _) => {
                refuse!(from.at, "UNNEST takes an ARRAY or a MAP, and TABLE a table function, not {other}")
            }
        };
        if is_numbered {
            added.push(Field::new("ORDINALITY", Type::INT));
        }
        let added = named(Plan::shape(added, from.at), from)?.fields;
        Ok(left.then(Op::Unnest { list, is_outer, is_numbered }, added, from.at))
    }

    /// The query's plan, and the conditions that tie it to the rows of `left`.
    fn lateral(&self, left: Plan, query: &Query, from: &From) -> Result<(Plan, Plan, Vec<Expr>)> {
        let binder = Binder::new(self, left, &[]);
        let mut planned = binder.dependent(query, |planned| !planned.is_total)?;
        let hidden = planned.plan.fields.split_off(planned.width);
        let mut plan = named(planned.plan, from)?;
        plan.fields.extend(hidden);
        let links = dependent::joined(&planned.links, binder.plan.fields.len());
        Ok((binder.plan, plan, links))
    }

    fn join(&self, kind: JoinKind, mut left: Plan, right: &From, on: &JoinOn, at: At) -> Result<Plan> {
        let is_outer = kind == JoinKind::Left;
        let is_by_left_row = matches!(kind, JoinKind::Inner | JoinKind::Left);
        if matches!(right.source, Source::Unnest { .. } | Source::Table(_, Some(_)) | Source::Lateral(_))
            && !is_by_left_row
        {
            refuse!(at, "only an inner or a left join is supported here");
        }
        let width = left.fields.len();
        let mut time = None;
        let mut conditions = Vec::new();
        let sees_left = matches!(right.source, Source::Lateral(_)) || !left.domain_columns().is_empty();
        let plan = match &right.source {
            Source::Unnest { list, is_numbered } => {
                let plan = self.unnest(left, (list, *is_numbered), right, is_outer)?;
                return match self.conditions(&plan.fields, width, on, at)?.pop() {
                    Some(condition) if !is_outer => Ok(plan.filter(condition)),
                    Some(condition) if condition.as_literal() != Some(&true.into()) => {
                        refuse!(
                            at,
                            "a LEFT JOIN of UNNEST or of a table function is supported only with ON TRUE"
                        )
                    }
                    _ => Ok(plan),
                };
            }
            Source::Lateral(query) | Source::Query(query) if sees_left => {
                let plan;
                (left, plan, conditions) = self.lateral(left, query, right)?;
                plan
            }
            Source::Table(used, Some(as_of)) => {
                let mut binder = Binder::over(self, &left.fields, &[], at);
                let value = binder.attribute(as_of)?;
                match binder.role(&value) {
                    Role::Processing if self.view(&used.name).is_some() => {
                        refuse!(used.name.at, "a lookup needs a table, not a view")
                    }
                    Role::Processing => return self.lookup(left, self.use_table(used)?, right, on, is_outer),
                    Role::Event => time = value.as_column(),
                    _ => refuse!(
                        as_of.at,
                        "FOR SYSTEM_TIME AS OF needs a column with a WATERMARK, or one that is PROCTIME()"
                    ),
                }
                named(self.table(used)?, right)?
            }
            _ => self.from(right, None)?,
        };
        let version = plan.fields.iter().position(|field| field.role == Role::Event);
        conditions.extend(self.conditions(&[&left.fields[..], &plan.fields].concat(), width, on, at)?);
        let mut joined = left.join(
            plan,
            Joining::Pairs(kind),
            conditions.into_iter().flat_map(|condition| self.parts(condition)).collect(),
            at,
        );
        if let (Some(time), Op::Join(join)) = (time, &mut joined.op) {
            let Some(version) = version else {
                refuse!(right.at, "a versioned table needs a WATERMARK and a PRIMARY KEY")
            };
            join.timing = Timing::Versioned([time, version]);
            joined.fields[width + version].role = Role::Plain;
        }
        self.share_columns(joined, width, on)
    }

    /// None or one, over the fields of both sides.
    fn conditions(&self, fields: &[Field], width: usize, on: &JoinOn, at: At) -> Result<Vec<Expr>> {
        let mut binder = Binder::over(self, fields, &[], at);
        let mut conditions = Vec::new();
        if let JoinOn::Condition(ast) = on {
            conditions.push(binder.condition(ast)?);
        }
        for name in &shared_names(fields, width, on) {
            conditions.push(binder.call("=", both_sides(&binder.plan, width, name)?, at)?);
        }
        Ok(if conditions.is_empty() { conditions } else { vec![Expr::all(conditions)] })
    }

    /// Puts the columns of USING in front.
    fn share_columns(&self, joined: Plan, width: usize, on: &JoinOn) -> Result<Plan> {
        let using = shared_names(&joined.fields, width, on);
        if using.is_empty() {
            return Ok(joined);
        }
        let fields = joined.fields.clone();
        let binder = Binder::over(self, &[], &[], joined.at);
        let shared = |name: &String| {
            Ok((binder.call("COALESCE", both_sides(&joined, width, name)?, joined.at)?, name.clone()))
        };
        let mut items: Vec<_> = using.iter().map(shared).collect::<Result<_>>()?;
        items.extend(joined.columns().into_iter().map(|column| (column, String::new())));
        let mut plan = joined.project(items);
        plan.fields.splice(using.len().., fields);
        Ok(plan)
    }

    fn lookup(
        &self,
        left: Plan,
        table: Arc<Table>,
        from: &From,
        on: &JoinOn,
        is_outer: bool,
    ) -> Result<Plan> {
        table.lookup(&self.settings)?;
        let plain = table.fields.iter().map(|field| Field { role: Role::Plain, ..field.clone() });
        let added = named(Plan::shape(plain.collect(), from.at), from)?.fields;
        let width = left.fields.len();
        let conditions = self.conditions(&[&left.fields[..], &added].concat(), width, on, from.at)?;
        let conditions: Vec<_> = conditions.into_iter().flat_map(|condition| self.parts(condition)).collect();
        let key = |(column, value): (&Expr, &Expr)| {
            Some((
                column.as_column()?.checked_sub(width)?,
                Some(value.clone()).filter(|value| value.is_within(..width))?,
            ))
        };
        let equalities = conditions.iter().filter(|condition| condition.kind == EQUAL);
        let keys: Vec<_> = equalities
            .filter_map(|it| key((&it.args[0], &it.args[1])).or(key((&it.args[1], &it.args[0]))))
            .collect();
        if keys.is_empty() {
            refuse!(from.at, "a lookup needs ON to equate the table's key with the stream's columns");
        }
        self.share_columns(
            left.then(
                Op::Lookup(Lookup { table, keys, conditions, is_outer, used: Default::default() }),
                added,
                from.at,
            ),
            width,
            on,
        )
    }
}

fn both_sides(joined: &Plan, width: usize, name: &String) -> Result<Vec<Expr>> {
    let side = |range: std::ops::Range<usize>| match bind::find(
        &joined.fields[range.clone()],
        std::slice::from_ref(name),
        joined.at,
    )? {
        Some((at, _)) => Ok(joined.column(range.start + at)),
        None => refuse!(joined.at, "USING names {name}, which one side lacks"),
    };
    [0..width, width..joined.fields.len()].into_iter().map(side).collect()
}
