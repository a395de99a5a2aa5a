INSERT INTO a SELECT NULL, null;
SELECT count(*) FROM a WHERE id IS NULL AND k IS NULL
-- a session gives: 1

INSERT INTO a SELECT DISTINCT k, CAST(k AS BIGINT) FROM t WHERE k > 0 ORDER BY k DESC LIMIT 1;
SELECT id FROM a WHERE k = 8
-- a session gives: 8

INSERT OVERWRITE a (SELECT count(*), count(*) FROM t) UNION ALL SELECT 0, 0;
SELECT * FROM a
-- a session gives: 0 0; 3 3
