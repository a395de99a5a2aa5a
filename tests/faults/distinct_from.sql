SELECT id FROM t WHERE ok IS NOT DISTINCT FROM true OR id = 2
-- a session gives: 1; 2

SELECT id FROM t WHERE id = 1 AND ok IS DISTINCT FROM true OR id = 3
-- a session gives: 3

SELECT id FROM t WHERE NOT k IS DISTINCT FROM 7 AND id = 2 OR k IS NOT DISTINCT FROM 8 AND NOT ok
-- a session gives: 3

SELECT id FROM t WHERE ok IS DISTINCT FROM (true AND id = 1)
-- a session gives: 2
