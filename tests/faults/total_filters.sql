SELECT n FROM (SELECT count(*) AS n FROM t) WHERE (SELECT max(id) FROM t) = 99
-- gives:

SELECT count(*) FROM t WHERE id > 1 HAVING EXISTS (SELECT 1 FROM a WHERE id = 99)
-- gives:

SELECT k, count(*) FROM t GROUP BY ROLLUP (k) HAVING (SELECT max(id) FROM t) = 99
-- gives:
