SELECT id FROM t WHERE tz AT TIME ZONE 'Asia/Tokyo' < DATE '2025-03-11'
-- gives: 1

SELECT id FROM t WHERE ns BETWEEN '2026-01-01' AND '9999-12-31'
-- gives: 2

SELECT id FROM t WHERE ts = '2025-03-10 08:00:00.0000005' OR ts IN ('2025-03-11 07:00:00.0000005', '9999-12-31 23:59:59')
-- gives: 3

SELECT id FROM t WHERE ts < '2025-03-10 08:00:00.0000005' OR d > now()
-- gives: 1; 3

SELECT id FROM t WHERE tz = '2025-03-11 05:00:00+09:00' OR tz = TIMESTAMPTZ '2025-03-10 03:00:00-05:00'
-- gives: 1; 2

SELECT t.id, u.id FROM t JOIN t u ON t.ts = u.ns
-- gives: 1 1
