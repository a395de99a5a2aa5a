SELECT sum(v) OVER w, avg(v) OVER w FROM (VALUES (1, 1e20::DOUBLE), (2, 1), (3, 1), (4, 3)) x(i, v)
WINDOW w AS (ORDER BY i ROWS 1 PRECEDING) ORDER BY i OFFSET 2
-- lists: 2.0 1.0; 4.0 2.0

SELECT sum(CAST(v AS DOUBLE)) OVER (ORDER BY i ROWS 1 PRECEDING)
FROM (VALUES (1, 'inf'), (2, '1'), (3, '2'), (4, 'NaN'), (5, NULL), (6, NULL), (7, '5')) x(i, v) ORDER BY i
-- lists: inf; inf; 3.0; NaN; NaN; NULL; 5.0

SELECT avg(big) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t ORDER BY id OFFSET 1
-- lists: 3.5; 5.0

SELECT var_pop(v) OVER w, stddev_pop(v) OVER w, covar_pop(v, i) OVER w, corr(v, i) OVER w, regr_slope(v, i) OVER w
FROM (VALUES (1, 1e20::DOUBLE), (2, 1), (3, 5)) x(i, v) WINDOW w AS (ORDER BY i ROWS 1 PRECEDING) ORDER BY i OFFSET 2
-- lists: 4.0 2.0 1.0 1.0 4.0

SELECT row_number() OVER (ORDER BY i), sum(v) OVER (ORDER BY i DESC)
FROM (SELECT * FROM (VALUES (1, 1e20::DOUBLE), (2, 1), (3, 2)) x(i, v) ORDER BY i LIMIT 9) ORDER BY i OFFSET 1
-- lists: 2 3.0; 3 2.0

SELECT sum(v) FILTER (WHERE i <> 3) OVER (PARTITION BY i > 9 ORDER BY i RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING)
FROM (VALUES (1, 1e20::DOUBLE), (2, 1), (3, 2), (4, 4), (8, 8), (9, 0), (10, 0)) x(i, v) ORDER BY i OFFSET 3
-- lists: 1.0; NULL; 8.0; NULL

SELECT count(*) FROM (SELECT sum(CAST(value + 0 AS DOUBLE)) OVER w AS near, sum(value) OVER w AS exact FROM range(900)
WINDOW w AS (ORDER BY value / 3 GROUPS BETWEEN 5 PRECEDING AND 2 FOLLOWING)) WHERE near = exact
-- gives: 900

SELECT max(s), count(c) FROM (SELECT stddev(v) OVER w AS s, corr(v, i) OVER w AS c
FROM (SELECT value AS i, CAST(0.1 AS DOUBLE) AS v FROM range(30)) WINDOW w AS (ORDER BY i ROWS 6 PRECEDING))
-- gives: 0.0 0
