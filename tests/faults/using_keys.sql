SELECT id, t.k, a.k FROM t FULL JOIN a USING (id) WHERE t.id > 1 OR a.id > 1
-- a session gives: 2 NULL NULL; 3 8 9; 4 NULL NULL

SELECT * FROM (SELECT id, s FROM t) t LEFT JOIN a USING (id) WHERE id > 1
-- a session gives: 2 NULL NULL; 3 a.c 9

SELECT id, count(*) FROM t RIGHT JOIN a USING (id) GROUP BY id ORDER BY id
-- a session lists: 1 3; 3 1; 4 1

SELECT t.id, count(*) FROM t JOIN a USING (id) GROUP BY id
-- gives: 1 3; 3 1

SELECT * FROM (SELECT 1 AS id) x NATURAL FULL JOIN (SELECT 2 AS id) y FULL JOIN (SELECT 2 AS id, 5 AS n) z USING (id)
-- a session gives: 1 NULL; 2 5

SELECT * FROM (SELECT 1 AS p) x NATURAL LEFT JOIN (SELECT id FROM t WHERE false) y
-- a session gives: 1 NULL
