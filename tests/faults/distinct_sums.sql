SELECT count(DISTINCT k) FROM t GROUP BY id HAVING sum(amt) > CAST(3 AS DECIMAL(4,2))
-- gives: 0; 1
