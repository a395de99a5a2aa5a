SELECT id FROM t WHERE f IN (0, 5, 6, 7)
-- gives: 1; 3

SELECT id FROM t WHERE NOT (f = 0 OR f = 5 OR f = 6 OR f = 7)
-- gives: 2

SELECT id FROM t WHERE nullif(f, 0) IS NULL AND CASE f WHEN 0 THEN true WHEN 1 THEN false END
-- gives: 1; 3

SELECT id FROM t ORDER BY f, id DESC
-- lists: 3; 1; 2

SELECT rank() OVER (ORDER BY f), count(*) OVER (PARTITION BY f) FROM t
-- gives: 1 2; 1 2; 3 1

SELECT count(DISTINCT f), count(DISTINCT k) FROM t
-- gives: 2 2

SELECT id FROM t WHERE [f] = [0e0] AND {x: [f]} >= {x: [0e0]} AND [f] IN ([0e0], [5e0], [6e0], [7e0])
-- gives: 1; 3

SELECT id FROM t WHERE array_has([f, 9e0], 0e0) AND array_position([9e0, 0e0], f) = 2
-- gives: 1; 3

SELECT l, count(*) FROM (SELECT [f] AS l FROM t WHERE id <> 2) x GROUP BY l
-- gives: [0.0] 2

SELECT {x: f}, count(*) FROM t WHERE id <> 2 GROUP BY ROLLUP({x: f})
-- gives: NULL 2; {x: 0.0} 2

SELECT DISTINCT {x: [f]} FROM t WHERE id <> 2
-- gives: {x: [0.0]}

SELECT DISTINCT ON ([f]) id FROM t ORDER BY [f], id DESC
-- gives: 2; 3

SELECT count(DISTINCT [f]), array_length(array_distinct(array_agg({x: f}))) FROM t
-- gives: 2 2

SELECT count(*) FROM (SELECT [f] AS l FROM t) x JOIN (SELECT [f] AS l FROM t) y USING (l)
-- gives: 5

SELECT id FROM t WHERE [f] IN (SELECT [f] FROM t WHERE id = 3)
-- gives: 1; 3

SELECT [f] FROM t WHERE id = 1 EXCEPT SELECT [f] FROM t WHERE id = 3
-- gives:

SELECT id, count(*) OVER (PARTITION BY [f]) FROM t ORDER BY [f], id DESC
-- lists: 3 2; 1 2; 2 1
