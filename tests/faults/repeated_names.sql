SELECT u.id FROM t RIGHT JOIN t u ON t.id = u.id AND trim(t.s) || 'x' = u.s WHERE t.k IS NULL AND u.k IS DISTINCT FROM t.k
-- gives: 1; 3

SELECT * FROM (SELECT id, k, s FROM t) t RIGHT JOIN (SELECT id, k FROM a) a ON t.k = a.id AND t.s > 'a' WHERE t.k IS NULL
-- gives: NULL NULL NULL 1 7; NULL NULL NULL 1 7; NULL NULL NULL 1 NULL; NULL NULL NULL 3 9; NULL NULL NULL 4 NULL

SELECT a.k FROM t RIGHT JOIN a ON t.id = a.id AND t.id > 1 WHERE t.k IS NULL
-- gives: 7; 7; NULL; NULL
