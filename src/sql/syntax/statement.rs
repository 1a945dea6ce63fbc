//! Parses a script's statements.

use anyhow::Result;

use super::ast::{Insert, Setting, Shown, Statement, Table};
use super::lexer::Kind;
use super::parser::Parser;
use super::refuse;

impl Parser<'_> {
    pub fn script(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while self.peek(0).kind != Kind::End {
            if !self.eat(";") {
                self.statement(&mut statements)?;
                self.end_statement()?;
            }
        }
        Ok(statements)
    }

    fn end_statement(&mut self) -> Result<()> {
        self.depth = 0;
        if self.peek(0).kind == Kind::End { Ok(()) } else { self.expect(";").map(drop) }
    }

    /// All of a script's inserts run together, so a statement set adds nothing.
    fn statement(&mut self, out: &mut Vec<Statement>) -> Result<()> {
        let start = self.next;
        let at = self.at();
        if self.eat("EXECUTE STATEMENT SET BEGIN|STATEMENT SET BEGIN|BEGIN STATEMENT SET ;") {
            while !self.eat("END") {
                self.eat("EXECUTE");
                out.push(self.insert()?);
                self.end_statement()?;
            }
        } else if self.eat("EXPLAIN PLAN FOR|EXPLAIN") {
            let mut explained = Vec::new();
            while self.eat("ESTIMATED_COST|CHANGELOG_MODE|,") {}
            self.nested(|parser| parser.statement(&mut explained))?;
            out.push(Statement::Explain(explained));
        } else if self.eat("SET") {
            out.push(Statement::Set(self.setting()?));
        } else if self.eat("USE CATALOG") {
            out.push(Statement::UseCatalog(self.name()?));
        } else if self.eat("USE") {
            out.push(Statement::UseDatabase(self.name()?));
        } else if self.eat("RESET") {
            let key = if self.peek(0).kind == Kind::Text { Some(self.take()) } else { None };
            out.push(Statement::Reset(key, at));
        } else if self.eat("DROP") {
            out.push(self.drop()?);
        } else if self.eat("CREATE") {
            out.push(self.create(start)?);
        } else if self.eat("ALTER") {
            out.push(Statement::Alter(self.alter(start)?.into()));
        } else if self.eat("SHOW") {
            out.push(self.show()?);
        } else if self.eat("DESCRIBE|DESC") {
            out.push(Statement::Show(Shown::Columns(self.name()?), None));
        } else if self.eat("ADD JAR|REMOVE JAR") {
            // Connectors are built in, and a function has its program from the command line.
            self.string()?;
        } else if self.eat("EXECUTE") || self.is("INSERT") {
            out.push(self.insert()?);
        } else if self.is("SELECT|WITH|VALUES|(") {
            out.push(Statement::Insert(Insert::of_result(self.query()?).into()));
        } else if self.peek(0).kind == Kind::Word {
            refuse!(at, "the statement {} is not supported", self.take().to_uppercase());
        } else {
            return Err(self.expected("a statement"));
        }
        Ok(())
    }

    fn insert(&mut self) -> Result<Statement> {
        let overwrites = self.expect("INSERT INTO|INSERT OVERWRITE")? == "INSERT OVERWRITE";
        if overwrites {
            self.eat("TABLE");
        }
        let table = Some(self.table_use()?);
        let mut partition = Vec::new();
        if self.eat("PARTITION") {
            self.bracketed(|parser| {
                let column = parser.identifier()?;
                // Without a value, the query gives it.
                partition.extend(parser.after("=", Parser::sum)?.map(|value| (column, value)));
                Ok(())
            })?;
        }
        let columns = self.column_names()?;
        Ok(Statement::Insert(Insert { table, columns, partition, overwrites, query: self.query()? }.into()))
    }

    /// `'key' = 'value'`. Older scripts leave out the quotes.
    pub fn setting(&mut self) -> Result<Setting> {
        let at = self.at();
        let side = |parser: &mut Self| {
            let start = parser.next;
            while !parser.is("=|,|;|)") && parser.peek(0).kind != Kind::End {
                if parser.peek(0).kind == Kind::Text {
                    return parser.string();
                }
                parser.next += 1;
            }
            Ok(parser.text_since(start))
        };
        let key = side(self)?;
        self.expect("=")?;
        let value = side(self)?;
        Ok(Setting { key: key.trim().to_owned(), value, at })
    }

    pub fn options(&mut self) -> Result<Vec<Setting>> {
        Ok(self.after("WITH", |parser| parser.bracketed(Parser::setting))?.unwrap_or_default())
    }

    fn create(&mut self, start: usize) -> Result<Statement> {
        self.eat("OR REPLACE|OR ALTER");
        let is_temporary = self.eat("TEMPORARY");
        let at = self.at();
        let Some(kind) =
            self.choose("TABLE|MATERIALIZED TABLE|VIEW|CATALOG|DATABASE|FUNCTION|SYSTEM FUNCTION")
        else {
            refuse!(at, "CREATE {} is not supported", self.take().to_uppercase())
        };
        let may_exist = self.eat("IF NOT EXISTS");
        if kind == "VIEW" {
            return Ok(Statement::CreateView(self.view(Parser::query)?.into()));
        }
        let name = self.name()?;
        if kind.ends_with("FUNCTION") {
            return self.implementation().map(|()| Statement::CreateFunction(name));
        }
        if kind == "CATALOG" || kind == "DATABASE" {
            self.after("COMMENT", Parser::string)?;
            let options = self.options()?;
            let is_catalog = kind == "CATALOG";
            return Ok(if is_catalog {
                Statement::CreateCatalog(name, options)
            } else {
                Statement::CreateDatabase(name)
            });
        }
        let mut table = Table { may_exist, is_temporary, ..Table::named(name) };
        self.table_body(&mut table)?;
        if kind != "TABLE" && table.query.is_none() {
            return Err(self.expected("AS"));
        }
        table.text = self.text_since(start);
        Ok(Statement::CreateTable(table.into()))
    }

    /// Where Flink finds a function. None of it is kept, since only the command line can name a program.
    fn implementation(&mut self) -> Result<()> {
        self.expect("AS")?;
        self.string()?;
        self.after("LANGUAGE", |parser| parser.expect("JAVA|SCALA|PYTHON"))?;
        let resource = |parser: &mut Self| parser.expect("JAR|ARTIFACT").and_then(|_| parser.string());
        self.after("USING", |parser| parser.list(resource))?;
        self.options().map(drop)
    }

    fn drop(&mut self) -> Result<Statement> {
        self.eat("TEMPORARY");
        let at = self.at();
        let Some(kind) = self.choose("TABLE|VIEW|MATERIALIZED TABLE|FUNCTION|SYSTEM FUNCTION") else {
            refuse!(at, "DROP {} is not supported", self.take().to_uppercase())
        };
        self.eat("IF EXISTS");
        let name = self.name()?;
        Ok(match kind {
            "TABLE" | "VIEW" => Statement::Drop(name),
            "MATERIALIZED TABLE" => Statement::DropMaterialized(name),
            _ => Statement::DropFunction(name),
        })
    }

    fn show(&mut self) -> Result<Statement> {
        const LISTS: &str = "TABLES|VIEWS|CATALOGS|DATABASES|CURRENT CATALOG|CURRENT DATABASE|FUNCTIONS|USER FUNCTIONS|COLUMNS";
        let shown = match self.expect(LISTS)? {
            "TABLES" => Shown::Tables,
            "VIEWS" => Shown::Views,
            "CATALOGS" => Shown::Catalogs,
            "DATABASES" => Shown::Databases,
            "CURRENT CATALOG" => Shown::CurrentCatalog,
            "CURRENT DATABASE" => Shown::CurrentDatabase,
            "FUNCTIONS" => Shown::Functions,
            "USER FUNCTIONS" => Shown::UserFunctions,
            _ => Shown::Columns(self.expect("FROM|IN").and_then(|_| self.name())?),
        };
        Ok(Statement::Show(shown, self.after("LIKE", Parser::sum)?))
    }
}
