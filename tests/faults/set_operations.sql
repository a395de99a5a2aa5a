SELECT id FROM a EXCEPT ALL SELECT id FROM t
-- gives: 1; 1; 4

SELECT k FROM a INTERSECT ALL SELECT k FROM t
-- gives: 7; NULL

SELECT * FROM a EXCEPT ALL SELECT 1, 7 EXCEPT ALL SELECT 4, NULL
-- gives: 1 7; 1 NULL; 3 9

SELECT DISTINCT ON (id) 5 AS n FROM a EXCEPT ALL SELECT 5
-- gives: 5; 5

SELECT id FROM a EXCEPT ALL SELECT 1 ORDER BY k
-- refuses: by a column that its result lacks

SELECT x FROM (VALUES (1, 2)) v (x, y) UNION ALL SELECT 0 ORDER BY y
-- refuses: by a column that its result lacks

SELECT id, k AS z FROM t UNION ALL SELECT id, k FROM a ORDER BY k
-- refuses: by a column that its result lacks

SELECT id FROM a EXCEPT ALL SELECT 1 ORDER BY id DESC
-- lists: 4; 3; 1; 1
