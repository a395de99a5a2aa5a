//! The functions that workarounds put into plans. The optimiser knows nothing of what they do,
//! and so can't rewrite it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};

/// From the arguments' fields, and the values of those that are literals.
type Returns = fn(&[FieldRef], &[Option<&ScalarValue>]) -> Result<Field>;
type Preimage = fn(&[Expr], &Expr, &SimplifyContext) -> Result<PreimageResult>;

/// It has no state, so its name is all that a cluster's machines need.
pub struct Function {
    pub name: &'static str,
    pub returns: Returns,
    pub run: fn(&ScalarFunctionArgs) -> Result<ColumnarValue>,
    /// Whether any null argument gives null.
    pub is_strict: bool,
    pub is_volatile: bool,
    /// The range of its argument for which it gives a constant.
    pub preimage: Option<Preimage>,
}

/// Gives its argument, which the optimiser then can't match against a pattern.
pub static OPAQUE: Function = Function::identity("ledgerlake_opaque");

/// The same, but only for as long as the simplifier runs.
pub static VEIL: Function = Function::identity("ledgerlake_veil");

impl Function {
    pub const fn strict(
        name: &'static str,
        returns: Returns,
        run: fn(&ScalarFunctionArgs) -> Result<ColumnarValue>,
    ) -> Self {
        Self { name, returns, run, is_strict: true, is_volatile: false, preimage: None }
    }

    pub const fn identity(name: &'static str) -> Self {
        Self::strict(name, |given, _| Ok(Field::clone(&given[0])), |call| Ok(call.args[0].clone()))
    }

    /// Its second argument is a null, of the type that it gives.
    pub const fn conversion(
        name: &'static str,
        run: fn(&ScalarFunctionArgs) -> Result<ColumnarValue>,
    ) -> Self {
        let returns: Returns = |given, _| Ok(field_of(given[1].data_type().clone(), &given[..1]));
        Self { name, returns, run, is_strict: false, is_volatile: false, preimage: None }
    }

    pub fn udf(&'static self) -> Arc<ScalarUDF> {
        Arc::new(Udf(self).into())
    }

    pub fn call(&'static self, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(), arguments.into()))
    }

    pub fn wrap(&'static self, expr: &mut Expr) {
        *expr = self.call([std::mem::take(expr)]);
    }

    pub fn is_called_by(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::ScalarFunction(call) if call.name() == self.name)
    }
}

/// A result that is nullable if any of `arguments` is.
pub fn field_of(data_type: DataType, arguments: &[FieldRef]) -> Field {
    Field::new("", data_type, arguments.iter().any(|argument| argument.is_nullable()))
}

/// Runs `kernel` on the first argument. A constant stays one.
pub fn map_first(
    call: &ScalarFunctionArgs,
    kernel: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    Ok(match &call.args[0] {
        ColumnarValue::Array(values) => kernel(values)?.into(),
        ColumnarValue::Scalar(value) => only_value(&kernel(&value.to_array()?)?)?.into(),
    })
}

/// That of an array of one row. DataFusion's own way drops the metadata of a list's items.
pub fn only_value(row: &ArrayRef) -> Result<ScalarValue> {
    Ok(match row.data_type() {
        DataType::List(_) => ScalarValue::List(row.as_list().clone().into()),
        DataType::LargeList(_) => ScalarValue::LargeList(row.as_list().clone().into()),
        DataType::FixedSizeList(..) => {
            ScalarValue::FixedSizeList(row.as_fixed_size_list().clone().into())
        }
        _ => ScalarValue::try_from_array(row, 0)?,
    })
}

struct Udf(&'static Function);

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.0.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let names = Vec::from_iter(arguments.iter().map(|given| given.schema_name().to_string()));
        let names = names.join(",");
        Ok(if self.0.name == VEIL.name { names } else { format!("{}({names})", self.0.name) })
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        static VOLATILE: LazyLock<Signature> = LazyLock::new(|| {
            Signature::one_of(
                vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
                Volatility::Volatile,
            )
        });
        if self.0.is_volatile { &VOLATILE } else { &ANY }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} needs its arguments' fields", self.0.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok((self.0.returns)(call.arg_fields, call.scalar_arguments)?.with_name(self.0.name).into())
    }

    fn is_strict(&self) -> bool {
        self.0.is_strict
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // To learn what a condition does with nulls, the optimiser puts one without a type for a column.
        if self.0.is_strict && call.args.iter().any(|given| given.data_type().is_null()) {
            return Ok(ScalarValue::try_new_null(call.return_type())?.into());
        }
        (self.0.run)(&call)
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        value: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        self.0.preimage.map_or(Ok(PreimageResult::None), |range| range(arguments, value, context))
    }
}

impl fmt::Debug for Udf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}
