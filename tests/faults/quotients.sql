SELECT amt / 1000000 * 1000000, 1 / amt FROM t WHERE id = 1
-- gives: 554.330000000000 0.001803979578

SELECT 1.0 / 3, 0.3 / 0.1, 100.0 * id / k, CAST(id AS DECIMAL(5,1)) / 2, id = 1e3 FROM t WHERE id = 3
-- gives: 0.3333333333333333 3.0 37.5 1.500000000000 false

SELECT x / nullif(3000000.0, 0), amt / 2 FROM (SELECT coalesce(1.0 * id, 0) AS x, amt FROM t WHERE id = 3)
-- gives: 1e-6 1.500000000000

SELECT sum(CASE WHEN ok THEN 1.0 ELSE 0 END) / count(*), avg(CASE WHEN ok THEN 1.0 ELSE 0 END) AS a FROM t
-- gives: 0.3333333333333333 0.3333333333333333

SELECT median(amt), median(id * 0.1) FROM t WHERE id > 1
-- gives: 3.125 0.25

SELECT 1.5 / (id - 1) FROM t
-- refuses: zero

SELECT rank() OVER (ORDER BY id) / 2, 7 / rank() OVER (ORDER BY id) FROM t
-- gives: 0 7; 1 2; 1 3

SELECT (n + 1) / 2, 7 / nullif(n, 0), round(1.0 * n) / 2 FROM (SELECT rank() OVER (ORDER BY id) AS n FROM t)
-- gives: 1 3 1.0; 1 7 0.5; 2 2 1.5
