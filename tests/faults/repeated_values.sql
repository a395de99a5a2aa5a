INSERT INTO a SELECT NULL, null;
SELECT count(*) FROM a WHERE id IS NULL AND k IS NULL
-- a session gives: 1

INSERT INTO a SELECT DISTINCT k, CAST(k AS BIGINT) FROM t WHERE k > 0 ORDER BY k DESC LIMIT 1;
SELECT id FROM a WHERE k = 8
-- a session gives: 8

INSERT OVERWRITE a (SELECT count(*), count(*) FROM t) UNION ALL SELECT 0, 0;
SELECT * FROM a
-- a session gives: 0 0; 3 3

SELECT 1, 2, 3 UNION ALL SELECT id, t.id, "id" FROM t WHERE id = 3 UNION ALL SELECT *, id FROM a WHERE id = 4
-- a session gives: 1 2 3; 3 3 3; 4 NULL 4

INSERT OVERWRITE a SELECT x, "X" FROM (VALUES (1, 2)) v (x, "X") UNION ALL SELECT 5, 0 ORDER BY "X" LIMIT 1;
SELECT * FROM a
-- a session gives: 5 0

INSERT OVERWRITE a SELECT x, "X" FROM (VALUES (1, 2)) v (x, "X") UNION ALL BY NAME SELECT 7 AS "X", 8 AS x;
SELECT * FROM a
-- a session gives: 1 2; 8 7
