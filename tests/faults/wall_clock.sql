SELECT CAST(tz AT TIME ZONE 'Asia/Tokyo' AS TIMESTAMP) FROM t WHERE id = 2
-- gives: 2025-03-11T05:00:00

SELECT date_trunc('month', ts) AS m, date_trunc('week', d) AS w FROM t WHERE id > 1
-- gives: 2025-03-01T00:00:00 2025-02-24T00:00:00; 9999-12-01T00:00:00 9999-12-27T00:00:00

SELECT date_bin(INTERVAL '1 day', ts) FROM t
-- refuses: use date_trunc()

SELECT date_bin(INTERVAL '1 day', ts) FROM t WHERE id = 1
-- gives: 2025-03-10T00:00:00

SELECT CAST(x AS TIMESTAMP(3)) FROM (SELECT tz AT TIME ZONE 'Asia/Tokyo' AS x FROM t WHERE id = 2)
-- gives: 2025-03-11T05:00:00

MERGE INTO t USING (SELECT id, tz FROM t) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET ts = s.tz AT TIME ZONE 'Asia/Tokyo';
SELECT ts FROM t WHERE id = 2
-- a session gives: 2025-03-11T05:00:00

MERGE INTO t USING (SELECT id, tz AT TIME ZONE 'Asia/Tokyo' AS tz FROM t) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET ts = s.tz;
SELECT ts FROM t WHERE id = 2
-- a session gives: 2025-03-11T05:00:00

UPDATE t SET ts = tz AT TIME ZONE 'Asia/Tokyo';
SELECT ts FROM t WHERE id = 2
-- a session gives: 2025-03-11T05:00:00
