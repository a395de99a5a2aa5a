SELECT 1 << 64
-- refuses: overflow: the result of << doesn't fit Int64

SELECT big << 1 FROM t
-- refuses: overflow

SELECT k << CAST(29 AS INT) FROM t
-- refuses: doesn't fit Int32

SELECT id >> -1 FROM t
-- refuses: count can't be negative

SELECT 1 << 62, -1 << 63, 0 << 200, 8 >> 64, -8 >> 200, -7 >> 1, 1 << NULL
-- gives: 4611686018427387904 -9223372036854775808 0 0 -1 -4 NULL

SELECT CAST(1 AS BIGINT UNSIGNED) << CAST(63 AS BIGINT UNSIGNED)
-- gives: 9223372036854775808

SELECT id FROM t WHERE big >> 64 = 0 AND k << id > 20
-- gives: 3
