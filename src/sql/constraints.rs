//! `PRIMARY KEY` and `CHECK` as SQL spells them. A table keeps them among its properties.

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    CheckConstraint, ColumnDef, ColumnOption, Expr, Ident, PrimaryKeyConstraint, TableConstraint,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use ledgerlake_core::event::Properties;

use super::tokens::syntax_error;
use crate::error::{Error, Result};
use crate::properties::{CHECK, PRIMARY_KEY, PRIMARY_KEY_NAME, column_list};

pub enum ConstraintChange {
    AddKey {
        name: Option<String>,
        columns: Vec<String>,
    },
    /// Without a name of its own it is called after its column, if it stands beside one.
    AddCheck {
        name: Option<String>,
        column: Option<String>,
        condition: String,
    },
    /// Without a name, the primary key.
    Drop {
        name: Option<String>,
        if_exists: bool,
    },
}

fn unsupported(constraint: impl std::fmt::Display) -> Error {
    Error::bad_input(format!(
        "{constraint} isn't supported; only NOT NULL, PRIMARY KEY and CHECK are"
    ))
}

impl ConstraintChange {
    fn adding(
        constraint: TableConstraint,
        column: Option<&Ident>,
        names: &IdentNormalizer,
    ) -> Result<Self> {
        let (refusal, name_of) =
            (unsupported(&constraint), |name: &Ident| names.normalize(name.clone()));
        match constraint {
            TableConstraint::PrimaryKey(key) if key.characteristics.is_none() => {
                let listed = key.columns.iter().map(|it| {
                    if let Expr::Identifier(name) = &it.column.expr { Some(name) } else { None }
                });
                let columns =
                    column.map(Some).into_iter().chain(listed).map(|name| name.map(name_of));
                Ok(Self::AddKey {
                    name: key.name.as_ref().map(name_of),
                    columns: columns.collect::<Option<_>>().ok_or(refusal)?,
                })
            }
            TableConstraint::Check(check) if check.enforced != Some(false) => Ok(Self::AddCheck {
                name: check.name.as_ref().map(name_of),
                column: column.map(name_of),
                condition: check.expr.to_string(),
            }),
            _ => Err(refusal),
        }
    }

    /// One step of an `ALTER TABLE`. `None`, with nothing consumed, if it isn't about a constraint.
    pub fn parse(parser: &mut Parser<'_>, names: &IdentNormalizer) -> Result<Option<Self>> {
        use Keyword::{ADD, CONSTRAINT, DROP, EXISTS, IF, KEY, PRIMARY};
        if parser.parse_keywords(&[DROP, PRIMARY, KEY]) {
            return Ok(Some(Self::Drop { name: None, if_exists: false }));
        }
        if parser.parse_keywords(&[DROP, CONSTRAINT]) {
            let if_exists = parser.parse_keywords(&[IF, EXISTS]);
            let name = names.normalize(parser.parse_identifier().map_err(syntax_error)?);
            return Ok(Some(Self::Drop { name: Some(name), if_exists }));
        }
        // `ADD key INT` adds a column.
        let starts = [CONSTRAINT, PRIMARY, Keyword::CHECK, Keyword::UNIQUE, Keyword::FOREIGN];
        let is_next = matches!(&parser.peek_nth_token_ref(1).token, Token::Word(word) if starts.contains(&word.keyword));
        if !is_next || !parser.parse_keyword(ADD) {
            return Ok(None);
        }
        let constraint = parser.parse_optional_table_constraint().map_err(syntax_error)?;
        constraint.map(|constraint| Self::adding(constraint, None, names)).transpose()
    }

    pub fn apply(self, properties: &mut Properties) -> Result<()> {
        let is_key = |properties: &Properties, name: &String| {
            properties.contains_key(PRIMARY_KEY)
                && properties.get(PRIMARY_KEY_NAME).map_or(PRIMARY_KEY, String::as_str) == name
        };
        let is_taken = |properties: &Properties, name: &String| {
            is_key(properties, name) || properties.contains_key(&format!("{CHECK}{name}"))
        };
        match self {
            Self::AddKey { name: Some(name), .. } | Self::AddCheck { name: Some(name), .. }
                if is_taken(properties, &name) =>
            {
                return Err(Error::bad_input(format!("the constraint {name:?} exists already")));
            }
            Self::AddKey { .. } if properties.contains_key(PRIMARY_KEY) => {
                return Err(Error::bad_input(
                    "a table can have only one primary key; DROP PRIMARY KEY first",
                ));
            }
            Self::AddKey { name, columns } => {
                properties.insert(PRIMARY_KEY.to_owned(), column_list::join(columns));
                properties.extend(name.map(|name| (PRIMARY_KEY_NAME.to_owned(), name)));
            }
            Self::AddCheck { name, column, condition } => {
                let stem = column.map_or("check".to_owned(), |column| format!("{column}_check"));
                let mut made_up = [stem.clone()]
                    .into_iter()
                    .chain((2..).map(|number| format!("{stem}_{number}")));
                let name = name
                    .or_else(|| made_up.find(|name| !is_taken(properties, name)))
                    .unwrap_or_default();
                properties.insert(format!("{CHECK}{name}"), condition);
            }
            Self::Drop { name: Some(name), if_exists } if !is_key(properties, &name) => {
                if properties.remove(&format!("{CHECK}{name}")).is_none() && !if_exists {
                    return Err(Error::bad_input(format!(
                        "the table has no constraint {name:?}; ledger_properties lists those that it has"
                    )));
                }
            }
            Self::Drop { .. } => {
                properties.remove(PRIMARY_KEY_NAME);
                properties
                    .remove(PRIMARY_KEY)
                    .ok_or_else(|| Error::bad_input("the table has no primary key"))?;
            }
        }
        Ok(())
    }
}

/// Takes the constraints out of a table's definition, since DataFusion would enforce none, and gives
/// them as properties. `DEFAULT` is left if the table `may_have_defaults`.
pub fn take_constraints(
    columns: &mut [ColumnDef],
    constraints: &mut Vec<TableConstraint>,
    may_have_defaults: bool,
    names: &IdentNormalizer,
) -> Result<Properties> {
    let mut properties = Properties::new();
    for column in columns {
        for given in std::mem::take(&mut column.options) {
            let constraint = match given.option.clone() {
                ColumnOption::PrimaryKey(key) => {
                    PrimaryKeyConstraint { name: given.name, ..key }.into()
                }
                ColumnOption::Check(check) => CheckConstraint { name: given.name, ..check }.into(),
                ColumnOption::Null | ColumnOption::NotNull => {
                    column.options.push(given);
                    continue;
                }
                ColumnOption::Default(_) if may_have_defaults => {
                    column.options.push(given);
                    continue;
                }
                _ => return Err(unsupported(format_args!("column {}: {given}", column.name))),
            };
            ConstraintChange::adding(constraint, Some(&column.name), names)?
                .apply(&mut properties)?;
        }
    }
    for constraint in constraints.drain(..) {
        ConstraintChange::adding(constraint, None, names)?.apply(&mut properties)?;
    }
    Ok(properties)
}
