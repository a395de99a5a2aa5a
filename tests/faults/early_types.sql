CREATE VIEW v AS SELECT id, coalesce(f, amt) AS x, d + INTERVAL '9 hours' AS y FROM t;
SELECT x, y FROM v WHERE id = 2
-- a session gives: 0.30000000000000004 2025-03-01T09:00:00

CREATE VIEW v AS SELECT id FROM t WHERE tz AT TIME ZONE 'Asia/Tokyo' < DATE '2025-03-11' OR k NOT IN (SELECT k FROM a);
SELECT * FROM v
-- a session gives: 1

DESCRIBE SELECT coalesce(f, 0.5) AS x FROM t
-- a session gives: x Float64 NO

CREATE TABLE m (x INT) AS SELECT 9.9
-- a session refuses: 9.9
