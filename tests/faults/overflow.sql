SELECT big + 1 FROM t
-- refuses: overflow: 9223372036854775807 + 1 doesn't fit Int64

SELECT 4000000000 * 4000000000
-- refuses: overflow

SELECT -(-big - 1) FROM t
-- refuses: overflow

SELECT CAST('99999999999999999999999999999999999999' AS DECIMAL(38,0)) + id FROM t
-- refuses: overflow

UPDATE t SET k = k * CAST(1000000000 AS INT)
-- a session refuses: overflow

SELECT id FROM t WHERE amt % 1 = 0
-- gives: 3

SELECT id & -id, -(id & 2), amt * 0 FROM t WHERE id = 2
-- gives: 2 -2 0.00

SELECT big - 1 - 1 + 1 + 1 + 1 FROM t
-- refuses: 9223372036854775807 + 1

SELECT (((amt * 2 - 1) * 0.5 + id) % 3 - 1) / 2 FROM t WHERE id = 2
-- gives: 0.375000000000

SELECT count(*) OVER (PARTITION BY id % 2) FROM t
-- gives: 1; 2; 2
