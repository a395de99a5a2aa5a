SELECT id FROM t WHERE k NOT IN (SELECT k FROM a) OR id = 2
-- gives: 2

SELECT id, k IN (SELECT k FROM a), k NOT IN (SELECT k FROM a WHERE k > 99), EXISTS (SELECT 1 FROM a WHERE a.id = t.id) FROM t
-- gives: 1 true true true; 2 NULL true false; 3 NULL true true

SELECT id FROM t WHERE k NOT IN (SELECT k FROM a WHERE a.id = t.id)
-- gives: 2; 3

SELECT id FROM t WHERE k > ANY (SELECT k FROM t WHERE id = 1)
-- gives: 3

SELECT id, k >= ALL (SELECT k FROM t), s <> ALL (SELECT s FROM t u WHERE u.id > t.id) FROM t
-- gives: 1 false NULL; 2 NULL NULL; 3 NULL true

SELECT id FROM t WHERE id NOT IN ((SELECT id FROM a))
-- gives: 2

SELECT id FROM t WHERE EXISTS (SELECT 1 FROM a lo, a hi WHERE lo.id < t.id AND hi.id > t.id AND hi.id < 4)
-- gives: 2

SELECT id FROM t WHERE EXISTS (SELECT max(k) FROM a WHERE a.id = t.id)
-- gives: 1; 2; 3

SELECT id FROM t WHERE EXISTS (SELECT 1 FROM a WHERE a.id = t.id OFFSET 1)
-- gives: 1

SELECT id FROM t WHERE id - 2 IN (SELECT count(*) FROM a WHERE a.id = t.id)
-- gives: 2; 3

SELECT id, (SELECT coalesce(max(k), -1) + count(*) FROM a WHERE a.id = t.id),
(SELECT count(*) FROM a WHERE a.id < t.id HAVING count(*) < 3) AS few FROM t
-- gives: 1 10 0; 2 -1 NULL; 3 10 NULL

SELECT id, (SELECT s FROM t u WHERE u.id > t.id ORDER BY u.amt LIMIT 1) FROM t
-- gives: 1 a.c; 2 a.c; 3 NULL

SELECT (SELECT k FROM a WHERE a.id = t.id) FROM t
-- refuses: more than one row

SELECT (SELECT k FROM a WHERE a.id = t.id) FROM t WHERE id > 1
-- gives: 9; NULL

SELECT t.id, x.n FROM t, LATERAL (SELECT row_number() OVER (ORDER BY k) AS n FROM a WHERE a.id = t.id) x
-- gives: 1 1; 1 2; 1 3; 3 1

SELECT t.id, x.k FROM t LEFT JOIN LATERAL (SELECT k FROM a WHERE a.id = t.id UNION SELECT t.id) x ON x.k > 2
-- gives: 1 7; 2 NULL; 3 3; 3 9

SELECT id FROM t WHERE EXISTS (SELECT 1 FROM a WHERE a.id = t.id AND NOT EXISTS (SELECT 1 FROM a b WHERE b.k = t.k))
-- gives: 3

SELECT id, (SELECT count(*) FROM (SELECT k FROM a WHERE a.id = t.id) x FULL JOIN (SELECT t.k AS k) y ON x.k = y.k) FROM t
-- gives: 1 3; 2 1; 3 2

SELECT t.id, a.id FROM t LEFT JOIN a ON a.id = t.id AND a.k NOT IN (SELECT 7)
-- gives: 1 NULL; 2 NULL; 3 3

SELECT count(*) FILTER (WHERE id IN (SELECT id FROM a)), sum((SELECT count(*) FROM a WHERE a.id = t.id)) FROM t
-- gives: 2 4

SELECT id FROM t ORDER BY (SELECT count(*) FROM a WHERE a.id = t.id)
-- lists: 2; 3; 1

SELECT (SELECT count(*) FROM a WHERE a.id < x.id) FROM (SELECT id FROM t LIMIT 1) x
-- refuses: could differ if they were read twice

UPDATE t SET k = (SELECT a.k FROM a WHERE a.id = t.id + 1) WHERE amt <= ALL (SELECT amt + 1 FROM t);
SELECT id, k FROM t
-- a session gives: 1 7; 2 9; 3 NULL

SELECT (SELECT sum(t.id)) FROM t
-- refuses: write it in the outer query
