SELECT id FROM t WHERE CAST(amt AS INT) = 3
-- gives: 2; 3

SELECT id FROM t WHERE CAST(amt AS DECIMAL(10,1)) IN (3.3, 1, 2, 4) OR TRY_CAST(big AS INT) > 4
-- gives: 2; 3

SELECT id FROM (SELECT id, CAST(amt AS BIGINT) AS whole FROM t) WHERE whole > 3
-- gives: 1

SELECT id FROM t WHERE ns AT TIME ZONE 'Asia/Tokyo' = TIMESTAMPTZ '2025-03-09 23:00:00Z'
-- gives: 1

SELECT id FROM t WHERE CAST(big AS INT) > 4
-- refuses: 9223372036854775807
