//! `read_files('feed.csv', null => 'NA')`: files as a table, read by our own importer.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{ParamValues, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr};

use super::clause_value::constant;
use crate::error::{Error, Result};
use crate::log::Resolved;
use crate::ops::InputList;

/// What the files of one statement share.
#[derive(Clone, Debug, Default)]
pub struct FileContext {
    /// The table that the statement writes to.
    pub table: Option<Resolved>,
    pub inputs: InputList,
}

/// A call whose arguments have their values.
#[derive(Clone, Debug)]
pub struct FileCall {
    paths: Vec<String>,
    options: Vec<(String, String)>,
}

impl FileCall {
    pub fn new(
        state: &SessionState,
        arguments: &[FunctionArg],
        params: Option<&ParamValues>,
    ) -> Result<Self> {
        let usage = || {
            Error::bad_input("write it as read_files('file' [, 'file' …] [, option => value …])")
        };
        let mut call = Self { paths: Vec::new(), options: Vec::new() };
        for argument in arguments {
            let (name, value) = match argument {
                FunctionArg::Unnamed(value) => (None, value),
                FunctionArg::Named { name, arg, .. } => (Some(name.value.clone()), arg),
                FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
                    (Some(name.value.clone()), arg)
                }
                FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
            };
            let FunctionArgExpr::Expr(value) = value else {
                return Err(usage());
            };
            let value = Some(constant(state, value, params)?).filter(|it| !it.is_null());
            let value = value.as_ref().map(ScalarValue::to_string).ok_or_else(usage)?;
            match name {
                Some(name) => call.options.push((name.to_ascii_lowercase(), value)),
                None => call.paths.push(value),
            }
        }
        if call.paths.is_empty() { Err(usage()) } else { Ok(call) }
    }

    #[cfg(feature = "import")]
    pub async fn survey(self, context: FileContext) -> Result<Arc<dyn TableProvider>> {
        use crate::import::{FileRows, ImportOptions};
        let options = self
            .options
            .iter()
            .try_fold(ImportOptions::new(), |all, (name, value)| all.with(name, value))?;
        Ok(Arc::new(FileRows::survey(self.paths, options, context.table, context.inputs).await?))
    }

    #[cfg(not(feature = "import"))]
    pub async fn survey(self, context: FileContext) -> Result<Arc<dyn TableProvider>> {
        let _ = (self.paths, self.options, context.table);
        Err(Error::bad_input("read_files needs ledgerlake's feature `import`"))
    }
}
