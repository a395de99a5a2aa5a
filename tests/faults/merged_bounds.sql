SELECT t.id FROM t JOIN t u ON 5 = t.big AND u.id = t.id WHERE t.big = 5
-- gives: 3

SELECT t.id FROM (SELECT * FROM t WHERE big >= 5) t JOIN t u ON 5 < t.big AND u.id = t.id
-- gives: 1

SELECT id FROM (SELECT id, CAST(NULL AS INT) AS least FROM t WHERE id > 1) WHERE id > least
-- gives:
