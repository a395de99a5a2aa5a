SELECT t.id FROM t LEFT JOIN (SELECT id FROM t WHERE id = CAST(2 AS INT)) x ON x.id = t.id ORDER BY x.id, t.id
-- lists: 2; 1; 3

SELECT t.id, sum(t.id) OVER (PARTITION BY x.n ORDER BY t.id) FROM t LEFT JOIN (SELECT max(id) - 2 AS n FROM a) x ON x.n = t.id
-- gives: 1 1; 2 2; 3 4

SELECT id FROM t WHERE id = CAST(1 AS INT) GROUP BY ROLLUP (id) ORDER BY max(k), id DESC NULLS LAST LIMIT 1
-- lists: 1

SELECT n FROM (SELECT 5 AS n, id FROM t) GROUP BY ROLLUP (n) ORDER BY count(*), n NULLS FIRST
-- lists: NULL; 5

SELECT n FROM (SELECT 5 AS n, id FROM t) GROUP BY ROLLUP (n) ORDER BY count(*), n NULLS LAST
-- lists: 5; NULL
