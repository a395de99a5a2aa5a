SELECT t.id FROM t JOIN t u ON round(t.amt, 0) = u.amt
-- gives: 2; 3

SELECT id FROM t WHERE amt > round(amt, 1 - 1)
-- gives: 1; 2

SELECT id FROM (SELECT id, amt, 0 AS places FROM t) WHERE round(amt, places) = 3
-- gives: 2; 3

SELECT ceil(9.5), floor(-9.5)
-- gives: 10.0 -10.0
