//! A ledger table in a DataFusion context of your own, beside your other tables
//! and functions.
//!
//! Run it with `cargo run --example embedding`.

use std::sync::Arc;

use ledgerlake::arrow::array::AsArray;
use ledgerlake::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use ledgerlake::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::datafusion::scalar::ScalarValue;
use ledgerlake::{AppendableTable, Location, Result, SqlSession, Verify};

/// Your engine: its settings, its functions and its tables.
async fn own_context() -> Result<SessionContext> {
    let context = SessionContext::new_with_config(SessionConfig::new().with_batch_size(1024));
    let lots = |arguments: &[ColumnarValue]| {
        let shares = ColumnarValue::values_to_arrays(arguments)?;
        let lots =
            shares[0].as_primitive::<Int64Type>().unary::<_, Int64Type>(|shares| shares / 100);
        Ok(ColumnarValue::Array(Arc::new(lots)))
    };
    context.register_udf(create_udf(
        "lots",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        Arc::new(lots),
    ));
    context.sql("CREATE TABLE names(sym TEXT, name TEXT) AS VALUES ('AAPL', 'Apple'), ('MSFT', 'Microsoft')").await?;
    Ok(context)
}

#[tokio::main]
async fn main() -> Result<()> {
    let schema = Schema::new(vec![
        Field::new("sym", DataType::Utf8, false),
        Field::new("qty", DataType::Int64, false),
    ]);
    let trades = AppendableTable::builder(Location::memory())
        .verification(Verify::OnRead)
        .create(&schema)
        .await?;

    // The stock `SessionContext` can insert, and read the present or any one point.
    let context = own_context().await?;
    context.register_table("trades", trades.provider()?)?;
    context.sql("INSERT INTO trades VALUES ('AAPL', 300), ('MSFT', 100)").await?.collect().await?;
    context.sql("INSERT INTO trades VALUES ('AAPL', 500)").await?.collect().await?;
    context.register_table("first_load", trades.provider_as_of(1).await?)?;
    context.sql("SELECT * FROM trades EXCEPT SELECT * FROM first_load").await?.show().await?;

    // `AS OF` needs our parser, over that same context.
    let session = SqlSession::new(context);
    let sql = "SELECT name, lots(qty) AS lots FROM trades AS OF EVENT $1 JOIN names USING (sym) ORDER BY name";
    let query = session.sql_with_params(sql, vec![ScalarValue::from(1)]).await?;
    query.dataframe().show().await?;
    println!("{:#?}", query.stats());
    Ok(())
}
