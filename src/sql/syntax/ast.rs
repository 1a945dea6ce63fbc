//! The tree.

use super::At;
use crate::sql::value::{Length, Type};

#[derive(Clone)]
pub struct Name {
    /// Such as the catalog, the database and the table.
    pub parts: Vec<String>,
    pub at: At,
}

impl Name {
    pub fn last(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }
}

#[derive(Clone)]
pub struct Ast {
    pub node: Node,
    pub at: At,
}

#[derive(Clone)]
pub enum Node {
    Name(Vec<String>),
    /// `*`, or `t.*`.
    Star(Option<String>),
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    /// In months or in microseconds.
    Interval(Type, i64),
    /// Every operator is one too, under its symbol or its words. A keyword among the arguments is text.
    Call(Call),
    Cast {
        value: Box<Ast>,
        to: Type,
        is_try: bool,
    },
    /// Stands around a CAST to a type that has a length.
    Fit(Box<Ast>, Length),
    Subquery(Test, Box<Query>),
}

#[derive(Clone, Default)]
pub struct Call {
    /// In upper case.
    pub name: String,
    pub args: Vec<Ast>,
    pub is_distinct: bool,
    pub filter: Option<Box<Ast>>,
    /// The partition and the order.
    pub over: Option<(Vec<Ast>, Vec<SortKey>)>,
}

#[derive(Clone)]
pub enum Test {
    Scalar,
    Exists,
    In(Vec<Ast>),
}

#[derive(Clone)]
pub struct SortKey {
    pub value: Ast,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

impl Ast {
    pub fn call(name: &str, args: Vec<Ast>, at: At) -> Ast {
        Ast { node: Node::Call(Call { name: name.to_owned(), args, ..Call::default() }), at }
    }

    pub fn as_call(&self) -> Option<&Call> {
        if let Node::Call(call) = &self.node { Some(call) } else { None }
    }

    /// The items of `(a, b)`, or else itself alone.
    pub fn into_items(self) -> Vec<Ast> {
        match self.node {
            Node::Call(call) if call.name == "ROW" => call.args,
            _ => vec![self],
        }
    }

    /// Itself and all that is in it, apart from subqueries' insides, outermost first.
    pub fn visit<'a>(&'a self, each: &mut dyn FnMut(&'a Ast)) {
        each(self);
        match &self.node {
            Node::Call(Call { args, over, .. }) => {
                let (partition, order) = over.as_ref().map_or((&[][..], &[][..]), |over| (&over.0, &over.1));
                for arg in args.iter().chain(partition).chain(order.iter().map(|key| &key.value)) {
                    arg.visit(each);
                }
            }
            Node::Subquery(Test::In(args), _) => {
                for arg in args {
                    arg.visit(each);
                }
            }
            Node::Cast { value, .. } | Node::Fit(value, _) => value.visit(each),
            _ => {}
        }
    }

    /// The parts that AND joins.
    pub fn conjuncts(&self) -> Vec<&Ast> {
        match self.as_call().filter(|call| call.name == "AND") {
            Some(call) => call.args.iter().flat_map(Ast::conjuncts).collect(),
            None => vec![self],
        }
    }
}

#[derive(Clone)]
pub struct Query {
    pub with: Vec<View>,
    pub body: Body,
    pub order: Vec<SortKey>,
    pub limit: Option<u64>,
    pub offset: u64,
    pub at: At,
}

#[derive(Clone)]
pub struct View {
    pub name: Name,
    pub columns: Vec<String>,
    pub query: Query,
}

#[derive(Clone)]
pub enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Ast>>),
    Nested(Box<Query>),
    Set { operator: SetOperator, keeps_all: bool, inputs: Vec<Query> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone)]
pub struct Select {
    pub is_distinct: bool,
    pub items: Vec<(Ast, Option<String>)>,
    pub from: Option<From>,
    pub filter: Option<Ast>,
    /// The grouping sets. A plain GROUP BY has one.
    pub groups: Vec<Vec<Ast>>,
    pub having: Option<Ast>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone)]
pub struct From {
    pub source: Source,
    pub alias: Option<String>,
    pub columns: Vec<String>,
    pub at: At,
}

#[derive(Clone)]
pub enum Source {
    /// Perhaps FOR SYSTEM_TIME AS OF some time.
    Table(Name, Option<Ast>),
    Query(Box<Query>),
    Unnest(Ast),
    /// The call has the time's column, and then the intervals.
    Window {
        input: Box<From>,
        partition: Vec<Ast>,
        call: Call,
    },
    Join {
        kind: JoinKind,
        sides: Box<[From; 2]>,
        on: Option<Ast>,
        using: Vec<String>,
    },
}

#[derive(Clone)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub at: At,
}

#[derive(Clone)]
pub enum ColumnSource {
    Physical(Type),
    /// With its key, and whether it is only read.
    Metadata(Type, String, bool),
    Computed(Ast),
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub source: ColumnSource,
    pub length: Length,
    pub is_required: bool,
    pub at: At,
}

#[derive(Clone)]
pub struct Table {
    pub name: Name,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    pub watermark: Option<(Name, Ast)>,
    pub partitions: Vec<String>,
    pub options: Vec<Setting>,
    /// With each `INCLUDING`, `EXCLUDING` or `OVERWRITING`, and what it applies to.
    pub like: Option<(Name, Vec<(String, String)>)>,
    /// In microseconds.
    pub freshness: Option<i64>,
    pub query: Option<Query>,
    pub may_exist: bool,
    pub is_temporary: bool,
    /// The statement as it is written.
    pub text: String,
}

impl Table {
    /// One that has nothing but its name.
    pub fn named(name: Name) -> Table {
        Table {
            name,
            columns: Vec::new(),
            key: Vec::new(),
            watermark: None,
            partitions: Vec::new(),
            options: Vec::new(),
            like: None,
            freshness: None,
            query: None,
            may_exist: false,
            is_temporary: false,
            text: String::new(),
        }
    }
}

#[derive(Clone)]
pub struct Insert {
    /// A bare SELECT has none.
    pub table: Option<Name>,
    pub columns: Vec<String>,
    pub query: Query,
}

pub enum Statement {
    Set(Setting),
    CreateCatalog(Name, Vec<Setting>),
    UseCatalog(Name),
    UseDatabase(Name),
    CreateTable(Box<Table>),
    CreateView(Box<View>),
    Drop(Name),
    Insert(Box<Insert>),
    Explain(Vec<Statement>),
}
