SELECT sum(big) FROM t
-- refuses: overflow: a sum doesn't fit Int64

SELECT sum(big) FROM t GROUP BY id < 3
-- refuses: overflow

SELECT sum(DISTINCT big) FROM t
-- refuses: overflow

SELECT sum(big) OVER (ORDER BY id) FROM t
-- refuses: overflow

SELECT sum(CAST('90000000000000000000000000000000000000' AS DECIMAL(38,0))) FROM a
-- refuses: overflow

SELECT sum(ns - TIMESTAMP '1800-01-01') FROM t
-- refuses: overflow

SELECT sum(x), sum(arrow_cast(9999999.99, 'Decimal32(9, 2)')) FROM (SELECT big AS x FROM t UNION ALL SELECT -big FROM t)
-- gives: 0 59999999.94
