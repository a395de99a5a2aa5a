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

SELECT 1.0 / 3, 0.3 / 0.1, 100.0 * id / k, amt / 2.0, id = 1e3 FROM t WHERE id = 3
-- gives: 0.3333333333333333 3.0 37.5 1.500000 false

SELECT 1.5 / (id - 1) FROM t
-- refuses: zero
