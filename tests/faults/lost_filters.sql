CREATE TABLE m AS SELECT * FROM a;
DELETE FROM m WHERE 1 = 0;
SELECT count(*) FROM m
-- gives: 5

CREATE TABLE m AS SELECT * FROM a;
UPDATE m SET k = 0 WHERE id = 1 AND id = 3;
DELETE FROM m WHERE k NOT IN (7) OR k NOT IN (9);
SELECT * FROM m
-- gives: 1 NULL; 4 NULL

CREATE TABLE m AS SELECT * FROM a;
DELETE FROM m WHERE id IN (SELECT 3)
-- refuses: a subquery, a join or a LIMIT

CREATE TABLE m AS SELECT * FROM a;
DELETE FROM m WHERE id = (SELECT 3)
-- refuses: a subquery, a join or a LIMIT

CREATE TABLE m AS SELECT * FROM a;
DELETE FROM m LIMIT 1
-- refuses: a subquery, a join or a LIMIT

CREATE TABLE m AS SELECT * FROM a;
UPDATE m SET k = 9.9 WHERE id = 4
-- refuses: 9.9

CREATE TABLE m AS SELECT * FROM a;
UPDATE m SET k = CAST(9.9 AS INT) WHERE id = 4;
SELECT k FROM m WHERE id = 4
-- a session gives: 9
