INSERT INTO a VALUES (5, 9.9)
-- refuses: can't keep the value 9.9; use round()

INSERT INTO a SELECT id, amt FROM t
-- refuses: column "k"

INSERT INTO t (id, amt) VALUES (4, 1.005)
-- refuses: 1.005

INSERT INTO t (id, amt) VALUES (4, '1.005')
-- refuses: 1.005

INSERT INTO t (id, amt) SELECT 4, f FROM t WHERE id = 2
-- refuses: 0.30000000000000004

INSERT INTO t (id, amt, d) VALUES (4, 0, '2025-01-01 10:00:00')
-- refuses: use date_trunc()

INSERT INTO t (id, amt, ts) VALUES (4, 0, '2025-01-01 10:00:00.1234567')
-- refuses: use date_trunc()

INSERT INTO t (id, amt, r) SELECT 4, 0, CAST('1e300' AS DOUBLE)
-- refuses: 1e300

INSERT INTO t (id, amt, f) VALUES (4, 0, 9007199254740993)
-- refuses: 9007199254740993

INSERT INTO t (id, k, amt, ts) VALUES (4, 9.0, 1.500, now());
SELECT k, amt FROM t WHERE id = 4
-- gives: 9 1.50

INSERT INTO a VALUES (5, CAST(9.9 AS INT)), (6, round(9.9));
SELECT k FROM a WHERE id > 4
-- a session lists: 9; 10

UPDATE t SET amt = amt * 1.1
-- a session refuses: 609.763

UPDATE t SET d = ts
-- a session refuses: column "d"

UPDATE t SET amt = round(amt * 1.1, 2), k = CAST(amt AS INT);
SELECT k, amt FROM t
-- a session gives: 3 3.30; 3 3.58; 554 609.76

CREATE EXTERNAL TABLE n (p STRUCT<x INT[]>) STORED AS LEDGERLAKE LOCATION '{dir}/n';
INSERT INTO n VALUES ({x: [1, 2.5]})
-- a session refuses: 2.5

WITH RECURSIVE c AS (SELECT 100 AS x UNION ALL SELECT x * 1.05 FROM c WHERE x < 110) SELECT * FROM c
-- refuses: 110.25

WITH RECURSIVE c AS (SELECT 100 AS x UNION ALL SELECT CAST(x * 1.05 AS BIGINT) FROM c WHERE x < 110)
SELECT * FROM c
-- a session gives: 100; 105; 110

SELECT lag(id, 1, 0.5) OVER (ORDER BY id) FROM t
-- gives: 0.5; 1.0; 2.0

WITH RECURSIVE c (x) AS (SELECT 0.5 UNION ALL SELECT x * 2.5 FROM c WHERE x < 2) SELECT * FROM c
-- a session gives: 0.5; 1.25; 3.125
