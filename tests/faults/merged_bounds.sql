SELECT t.id FROM (SELECT * FROM t WHERE id = CAST(1 AS INT)) t JOIN a ON 1 = t.id AND a.k = t.k
-- gives: 1; 1

SELECT id FROM (SELECT id, CAST(NULL AS INT) AS least FROM t WHERE id > 1) WHERE id > least
-- gives:
