SELECT id FROM t WHERE k NOT IN (7) OR k NOT IN (8)
-- gives: 1; 3

SELECT id FROM t WHERE NOT (k IN (1, 2, 3, 7) AND k IN (4, 5, 6, 8))
-- gives: 1; 3

SELECT id FROM t WHERE k IN (id + 6, 1, 2, 3) AND k IN (7, 4, 5, 6)
-- gives: 1

SELECT id FROM t WHERE k IN (7, 8, 1, 2) AND k NOT IN (8, NULL, 3, 4)
-- gives:

SELECT (k = 1 OR k = 2) AND (k = 3 OR k = 4), count(*) FILTER (WHERE NOT (k IN (1) AND k IN (2))) FROM t GROUP BY 1
-- gives: NULL 0; false 2

SELECT id FROM t WHERE f IN (CAST('-0.0' AS DOUBLE), 1, 2, 3) AND f IN (0, 4, 5, 6)
-- gives: 1; 3
