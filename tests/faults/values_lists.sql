INSERT INTO a SELECT 5, round(x) FROM (VALUES (9.9)) v (x);
SELECT k FROM a WHERE id = 5
-- gives: 10

INSERT INTO a WITH v (x) AS (VALUES (9.9)) SELECT 5, round(x) FROM v;
SELECT k FROM a WHERE id = 5
-- a session gives: 10

SELECT * FROM (VALUES (0.5), (CAST('1e300' AS DOUBLE)))
-- gives: 0.5; 1e300
