SELECT count(*) FROM t TABLESAMPLE SYSTEM (0)
-- refuses: TABLESAMPLE isn't supported; write WHERE random()

SELECT count(*) FROM (SELECT * FROM t) x TABLESAMPLE (1 ROWS)
-- refuses: TABLESAMPLE

FROM a
-- a session gives: 1 7; 1 7; 1 NULL; 3 9; 4 NULL

SELECT id FROM t PREWHERE id = 1
-- a session refuses: PREWHERE

SELECT id, count(*) FROM a GROUP BY id WITH ROLLUP
-- a session refuses: GROUP BY ROLLUP

SELECT sum(id) OVER (ORDER BY s RANGE 1 PRECEDING) FROM t
-- refuses: write ROWS or GROUPS
