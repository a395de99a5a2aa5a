SELECT id FROM t WHERE amt = 554.33
-- gives: 1

SELECT id FROM t WHERE amt > 554.33 OR amt IN (3.25, 1.1, 2.2, 4.4) OR amt = '3.001'
-- gives: 2

SELECT 0.1 + 0.2, amt * 1.1, 1234567890123456.78 FROM t WHERE id = 2
-- gives: 0.3 3.575 1234567890123456.78

SELECT id FROM t WHERE f = 0.30000000000000004 OR r = 0.1
-- gives: 1; 2

SELECT id FROM t WHERE f < 1e300 AND f > 1.5e-300
-- a session gives: 2

SELECT id FROM t WHERE CAST(amt AS VARCHAR) IN (3.3, 554.33) OR CAST(amt + 0.001 AS VARCHAR) = amt
-- gives: 1

SELECT id FROM t WHERE {x: f} = {x: 0.3} OR {x: amt + f} = {x: 554.33}
-- gives: 1

SELECT id FROM t JOIN (VALUES (0.1)) v (x) ON r = x AND coalesce(r, 0.0) = 0.1
-- gives: 1

SELECT array_has(l, 2.5), array_append(l, 0.5) FROM (SELECT [CAST(r AS DOUBLE)] AS l FROM t WHERE id = 2)
-- a session gives: true [2.5, 0.5]
