//! Ledger tables in a DataFusion context of your own. `docs/embedding.md` explains each step.
//!
//! Run it with `cargo run --example embedding`.

use std::path::Path;
use std::sync::Arc;

use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
use ledgerlake::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::datafusion::scalar::ScalarValue;
use ledgerlake::object_store::memory::InMemory;
use ledgerlake::{AppendableTable, Rewritten, SqlSession, TableDirectory, Verify, VersionedNames};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result {
    let scratch = tempfile::tempdir()?;
    let (context, warehouse) = (SessionContext::new(), scratch.path());
    ledgerlake::protect(&context);
    let schema = Schema::new(vec![
        Field::new("sym", DataType::Utf8, false),
        Field::new("qty", DataType::Int64, false),
    ]);
    AppendableTable::create(warehouse.join("trades"), &schema).await?;

    one_table(&context, warehouse).await?;
    as_of(&context).await?;
    many_tables(&context, warehouse).await?;
    own_front_end(&context).await?;
    own_resources(&schema).await
}

async fn one_table(context: &SessionContext, warehouse: &Path) -> Result {
    let trades = AppendableTable::open(warehouse.join("trades")).await?;
    context.register_table("trades", trades.provider()?)?;
    context.sql("INSERT INTO trades VALUES ('AAPL', 300), ('MSFT', 100)").await?.collect().await?;
    context.sql("INSERT INTO trades VALUES ('AAPL', 500)").await?.collect().await?;

    context.register_table("first_load", trades.provider_as_of(1).await?)?;
    assert_eq!(context.table("first_load").await?.count().await?, 2);
    Ok(())
}

async fn as_of(context: &SessionContext) -> Result {
    let session = SqlSession::new(context.clone());
    let sql = "SELECT * FROM trades AS OF EVENT $1 WHERE qty > 100";
    let query = session.sql_with_params(sql, vec![ScalarValue::from(1)]).await?;
    query.dataframe().show().await?;
    assert_eq!(query.stats()[0].as_of_event, Some(1));
    Ok(())
}

async fn many_tables(context: &SessionContext, warehouse: &Path) -> Result {
    let options = AppendableTable::builder(warehouse).verification(Verify::OnRead);
    let lake = TableDirectory::open(options).await?.with_reloading(true);
    let catalog = context.catalog("datafusion").ok_or("there is no default catalog")?;
    catalog.register_schema("lake", Arc::new(VersionedNames::new(Arc::new(lake))))?;

    let new_rows = context.sql(r#"SELECT * FROM lake.trades EXCEPT SELECT * FROM lake."trades@1""#);
    assert_eq!(new_rows.await?.count().await?, 1);
    Ok(())
}

async fn own_front_end(context: &SessionContext) -> Result {
    let state = context.state();
    let rewritten = Rewritten::new(&state, "SELECT * FROM trades AS OF TIMESTAMP now()", None)?;
    for asked in &rewritten.points {
        let found = context.table_provider(asked.table.clone()).await?;
        let table = AppendableTable::from_provider(&*found).ok_or("it has no history")?;
        let fixed = table.resolve(asked.point.clone()).await?;
        assert_eq!((fixed.as_of_event, fixed.settled), (Some(2), false));
        context.register_table(asked.name.clone(), table.provider_as_of(fixed.point).await?)?;
    }
    let plan = state.statement_to_plan(rewritten.statement).await?;
    assert_eq!(context.execute_logical_plan(plan).await?.count().await?, 3);
    Ok(())
}

async fn own_resources(schema: &Schema) -> Result {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(256 << 20, 1.0).build_arc()?;
    runtime.register_object_store(&"mem://lake".parse()?, Arc::new(InMemory::new()));
    let options = AppendableTable::builder("mem://lake/orders").runtime_env(runtime.clone());
    options.create(schema).await?;

    let session =
        SqlSession::new(SessionContext::new_with_config_rt(SessionConfig::new(), runtime));
    let open = "CREATE EXTERNAL TABLE orders STORED AS LEDGERLAKE LOCATION 'mem://lake/orders'";
    session.sql(open).await?.collect().await?;
    assert!(session.context().table_exist("orders")?);
    Ok(())
}
