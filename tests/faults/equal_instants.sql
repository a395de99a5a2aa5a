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
