SELECT CAST(date_part('hour', CASE WHEN k > 0 THEN TIMESTAMP '2025-03-08 05:00:00' END) AS INT) AS plain,
  CAST(date_part('hour', CASE WHEN k > 0 THEN TIMESTAMP '2025-03-08 14:00:00' AT TIME ZONE 'Asia/Tokyo' END) AS INT) AS zoned
FROM t WHERE id = 1
-- gives: 5 14

SELECT id FROM t
WHERE date_part('hour', CASE WHEN k > 0 THEN TIMESTAMP '2025-03-08 06:00:00' AT TIME ZONE 'Europe/Oslo' END)
  <> date_part('hour', CASE WHEN k > 0 THEN TIMESTAMP '2025-03-08 14:00:00' AT TIME ZONE 'Asia/Tokyo' END)
-- gives: 1; 3

SELECT CAST(date_part('hour', a) AS INT) AS plain, CAST(date_part('hour', b) AS INT) AS zoned FROM (
  SELECT max(TIMESTAMP '2025-03-08 05:00:00') AS a, max(TIMESTAMP '2025-03-08 14:00:00' AT TIME ZONE 'Asia/Tokyo') AS b FROM t
)
-- gives: 5 14

SELECT id FROM (SELECT * FROM t WHERE date_part('hour', CASE WHEN k > 0 THEN TIMESTAMP '2025-03-08 05:00:00' END) = 5)
WHERE date_part('hour', CASE WHEN k > 0 THEN TIMESTAMP '2025-03-08 14:00:00' AT TIME ZONE 'Asia/Tokyo' END) = 5
-- gives:

SELECT id FROM (
  SELECT *, TIMESTAMP '2025-03-08 05:00:00' AS x, TIMESTAMP '2025-03-08 14:00:00' AT TIME ZONE 'Asia/Tokyo' AS y FROM t
) WHERE date_part('hour', CASE WHEN k > 0 THEN x END) = 5 AND date_part('hour', CASE WHEN k > 0 THEN y END) = 5
-- gives:

SELECT (SELECT date_part('hour', CASE WHEN k > 0 THEN now() END) AS x FROM t WHERE id = 1)
  = (SELECT date_part('hour', CASE WHEN k > 0 THEN now() AT TIME ZONE 'Asia/Tokyo' END) AS x FROM t WHERE id = 1)
-- gives: false

SELECT lag(ts, 1, TIMESTAMP '2025-03-08 05:00:00') OVER (ORDER BY id) AS x,
  lag(tz, 1, TIMESTAMPTZ '2025-03-08 05:00:00Z') OVER (ORDER BY id) AS y,
  date_bin(INTERVAL '1 day', tz, TIMESTAMPTZ '2025-03-08 05:00:00Z') AS day, TIMESTAMP '2025-03-08 05:00:00' AS z
FROM t WHERE id = 1
-- gives: 2025-03-08T05:00:00 2025-03-08T05:00:00Z 2025-03-10T05:00:00Z 2025-03-08T05:00:00
