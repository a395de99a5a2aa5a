//! TPC-H's tables and queries. The cluster's tests use them too.

use ledgerlake::arrow::array::RecordBatchReader;
use tpchgen::generators::*;
use tpchgen::q_and_a::queries::query;
use tpchgen_arrow::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub const QUERIES: std::ops::RangeInclusive<usize> = 1..=PARAMETERS.len();

/// Each table, and how many appends it is loaded in.
pub const TABLES: [(&str, i32); 8] = [
    ("lineitem", 20),
    ("orders", 5),
    ("partsupp", 4),
    ("part", 1),
    ("customer", 1),
    ("supplier", 1),
    ("nation", 1),
    ("region", 1),
];

/// The specification's validation values for each query's `:1`, `:2` and so on.
#[rustfmt::skip]
const PARAMETERS: [&str; 22] = [
    "90", "15|BRASS|EUROPE", "BUILDING|1995-03-15", "1993-07-01", "ASIA|1994-01-01",
    "1994-01-01|0.06|24", "FRANCE|GERMANY", "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", "green",
    "1993-10-01", "GERMANY|0.0001", "MAIL|SHIP|1994-01-01", "special|requests", "1995-09-01",
    "1996-01-01", "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", "Brand#23|MED BOX", "300",
    "Brand#12|Brand#23|Brand#34|1|10|20", "forest|1994-01-01|CANADA", "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

pub fn rows(table: &str, scale: f64, part: i32, parts: i32) -> Box<dyn RecordBatchReader + Send> {
    match table {
        "lineitem" => Box::new(LineItemArrow::new(LineItemGenerator::new(scale, part, parts))),
        "orders" => Box::new(OrderArrow::new(OrderGenerator::new(scale, part, parts))),
        "partsupp" => Box::new(PartSuppArrow::new(PartSuppGenerator::new(scale, part, parts))),
        "part" => Box::new(PartArrow::new(PartGenerator::new(scale, part, parts))),
        "customer" => Box::new(CustomerArrow::new(CustomerGenerator::new(scale, part, parts))),
        "supplier" => Box::new(SupplierArrow::new(SupplierGenerator::new(scale, part, parts))),
        "nation" => Box::new(NationArrow::new(NationGenerator::default())),
        _ => Box::new(RegionArrow::new(RegionGenerator::default())),
    }
}

/// Query `number` as one statement that DataFusion takes.
pub fn sql(number: usize) -> Result<String> {
    let mut sql = query(number as i32)
        .ok_or("no such query")?
        .replace("day (3)", "day")
        .replace("revenue:s", "revenue");
    let values: Vec<_> = PARAMETERS[number - 1].split('|').collect();
    for (at, value) in values.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", at + 1), value);
    }
    // Q6's bounds would be worked out in floats, and Q15 makes a view for itself.
    sql = sql.replace("0.06 - 0.01 and 0.06 + 0.01", "0.05 and 0.07");
    Ok(match sql.split(';').collect::<Vec<_>>()[..] {
        [view, select, _drop, _] => {
            view.replace("create view", "with").replacen(" as", " as (", 1) + ")" + select
        }
        _ => sql,
    })
}
