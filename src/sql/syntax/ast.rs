//! The tree.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::At;
use crate::sql::value::{Length, Type};

#[derive(Clone)]
pub struct Name {
    /// Such as the catalog, the database and the table.
    pub parts: Vec<String>,
    /// Whether it is an address in quotes.
    pub is_address: bool,
    pub at: At,
}

impl Name {
    pub fn new(parts: Vec<String>, at: At) -> Name {
        Name { parts, is_address: false, at }
    }

    pub fn of_address(address: &str, at: At) -> Name {
        Name { parts: vec![address.to_owned()], is_address: true, at }
    }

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
    /// `*`, with the names before it: a table's, or those of a column that is a row.
    Star(Vec<String>),
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    /// As Base64.
    Bytes(String),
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
    /// What IGNORE NULLS or RESPECT NULLS says.
    pub ignores_nulls: Option<bool>,
    pub over: Option<Box<Over>>,
}

#[derive(Clone, Default)]
pub struct Over {
    /// The name of a window that it goes on from, until the WINDOW clause has been applied.
    pub base: Option<String>,
    pub partition: Vec<Ast>,
    pub order: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Clone)]
pub struct Frame {
    /// ROWS, or else RANGE.
    pub counts_rows: bool,
    pub bounds: [Bound; 2],
}

#[derive(Clone)]
pub enum Bound {
    Unbounded,
    Preceding(Ast),
    Current,
    Following(Ast),
}

#[derive(Clone)]
pub enum Test {
    Scalar,
    Exists,
    /// Whether the comparison holds between the values and any row. IN is `= ANY`.
    Any(&'static str, Vec<Ast>),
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

    /// A keyword among the arguments of a call.
    pub fn word(word: &str, at: At) -> Ast {
        Ast { node: Node::Text(word.to_uppercase()), at }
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
        let parts: Vec<&Ast> = match &self.node {
            Node::Call(Call { args, over: Some(over), .. }) => {
                args.iter().chain(&over.partition).chain(over.order.iter().map(|key| &key.value)).collect()
            }
            Node::Call(Call { args, .. }) | Node::Subquery(Test::Any(_, args), _) => args.iter().collect(),
            Node::Cast { value, .. } | Node::Fit(value, _) => vec![value],
            _ => Vec::new(),
        };
        for part in parts {
            part.visit(each);
        }
    }

    /// Lets `each` change itself, and then its arguments, unless `each` says that it is done with them too.
    pub fn rewrite(&mut self, each: &mut dyn FnMut(&mut Ast) -> Result<bool>) -> Result<()> {
        if each(self)? {
            return Ok(());
        }
        match &mut self.node {
            Node::Call(Call { args, .. }) | Node::Subquery(Test::Any(_, args), _) => {
                args.iter_mut().try_for_each(|arg| arg.rewrite(each))
            }
            Node::Cast { value, .. } | Node::Fit(value, _) => value.rewrite(each),
            _ => Ok(()),
        }
    }

    pub fn has(&self, test: impl Fn(&Ast) -> bool) -> bool {
        let mut is_found = false;
        self.visit(&mut |part| is_found |= test(part));
        is_found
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
    /// The names that stand in its expressions, at any depth.
    pub names: Names,
    pub at: At,
}

/// A range of all the names in a script. Queries within each other share them.
#[derive(Clone, Default)]
pub struct Names {
    pub(super) all: Arc<OnceLock<Vec<Vec<String>>>>,
    pub(super) range: Range<usize>,
}

impl Names {
    pub fn as_slice(&self) -> &[Vec<String>] {
        self.all.get().map_or(&[], |all| &all[self.range.clone()])
    }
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
    pub qualify: Option<Ast>,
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
    Table(TableUse, Option<Ast>),
    Query(Box<Query>),
    /// A query that may refer to the tables before it.
    Lateral(Box<Query>),
    /// The items of a list. A table function gives its rows as one.
    Unnest {
        list: Ast,
        is_numbered: bool,
    },
    Match(Box<From>, Box<Match>),
    /// The call has the time's column, and then the intervals.
    Window {
        input: Box<From>,
        partition: Vec<Ast>,
        call: Call,
    },
    Join {
        kind: JoinKind,
        sides: Box<[From; 2]>,
        on: JoinOn,
    },
}

#[derive(Clone)]
pub enum JoinOn {
    Nothing,
    Condition(Ast),
    Using(Vec<String>),
    /// All the columns whose names both sides have.
    Natural,
}

/// A table's name, with the options of a hint behind it.
#[derive(Clone)]
pub struct TableUse {
    pub name: Name,
    pub options: Vec<Setting>,
}

/// MATCH_RECOGNIZE.
#[derive(Clone)]
pub struct Match {
    pub partition: Vec<Ast>,
    pub order: Vec<SortKey>,
    pub measures: Vec<(Ast, String)>,
    pub skip: Skip<String>,
    pub pattern: Vec<(String, Quantifier)>,
    pub within: Option<Ast>,
    pub definitions: Vec<(Name, Ast)>,
}

/// Where the search goes on after a match. `V` names a variable of the pattern.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Skip<V> {
    ToNextRow,
    PastLastRow,
    ToFirst(V),
    ToLast(V),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantifier {
    pub least: usize,
    pub most: usize,
    pub is_greedy: bool,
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
    pub table: Option<TableUse>,
    pub columns: Vec<String>,
    /// The columns to which PARTITION gives one value.
    pub partition: Vec<(String, Ast)>,
    pub overwrites: bool,
    pub query: Query,
}

impl Insert {
    pub fn of_result(query: Query) -> Insert {
        Insert { table: None, columns: Vec::new(), partition: Vec::new(), overwrites: false, query }
    }
}

/// What ALTER does to a table.
#[derive(Clone)]
pub enum Change {
    Set(Vec<Setting>),
    Reset(Vec<String>),
    Rename(Name),
    RenameColumn(String, String),
    /// The columns, key and watermark of this table.
    Add(Box<Table>),
    Modify(Box<Table>),
    DropColumns(Vec<String>),
    DropKey,
    DropWatermark,
    /// Of a materialized table, as is the next.
    Query(Box<Query>),
    Refresh,
}

#[derive(Clone)]
pub struct Alter {
    pub name: Name,
    pub may_lack: bool,
    pub change: Change,
    /// The statement as it is written.
    pub text: String,
}

pub enum Shown {
    Tables,
    Views,
    Catalogs,
    Databases,
    CurrentCatalog,
    CurrentDatabase,
    Functions,
    UserFunctions,
    Columns(Name),
}

pub enum Statement {
    Set(Setting),
    /// One setting, or all.
    Reset(Option<String>, At),
    CreateCatalog(Name, Vec<Setting>),
    CreateDatabase(Name),
    UseCatalog(Name),
    UseDatabase(Name),
    CreateTable(Box<Table>),
    CreateView(Box<View>),
    CreateFunction(Name),
    Alter(Box<Alter>),
    Drop(Name),
    DropMaterialized(Name),
    DropFunction(Name),
    Insert(Box<Insert>),
    Explain(Vec<Statement>),
    /// With the pattern of LIKE.
    Show(Shown, Option<Ast>),
}
