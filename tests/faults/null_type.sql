SELECT sum(x), avg(x), min(x), count(x), sum(DISTINCT x) FROM (SELECT NULL AS x FROM t)
-- gives: NULL NULL NULL 0 NULL

SELECT sum(x) OVER w, avg(x) OVER w FROM (SELECT id, NULL AS x FROM t) WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) LIMIT 1
-- gives: NULL NULL

SELECT DISTINCT x || x, extract(year FROM x) FROM (SELECT NULL AS x FROM t)
-- gives: NULL NULL

SELECT bit_or(x), median(x), percentile_cont(x, 0.5) FROM (SELECT ok, NULL AS x FROM t WHERE ok) GROUP BY ok
-- gives: NULL NULL NULL
