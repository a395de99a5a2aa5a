SELECT id FROM t WHERE f IN (0, 5, 6, 7)
-- gives: 1; 3

SELECT id FROM t WHERE NOT (f = 0 OR f = 5 OR f = 6 OR f = 7)
-- gives: 2

SELECT id FROM t WHERE nullif(f, 0) IS NULL AND CASE f WHEN 0 THEN true WHEN 1 THEN false END
-- gives: 1; 3

SELECT id FROM t ORDER BY f, id DESC
-- lists: 3; 1; 2

SELECT rank() OVER (ORDER BY f), count(*) OVER (PARTITION BY f) FROM t
-- gives: 1 2; 1 2; 3 1

SELECT count(DISTINCT f), count(DISTINCT k) FROM t
-- gives: 2 2
