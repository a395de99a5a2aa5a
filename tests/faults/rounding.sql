SELECT t.id FROM t JOIN t u ON round(t.amt, 0) = u.amt
-- gives: 2; 3

SELECT id FROM t WHERE amt > round(amt, 1 - 1)
-- gives: 1; 2

SELECT id FROM (SELECT id, amt, 0 AS places FROM t) WHERE round(amt, places) = 3
-- gives: 2; 3

SELECT ceil(9.5), floor(-9.5)
-- gives: 10.0 -10.0

SELECT trunc(big, -1) FROM t
-- refuses: cast it to DECIMAL(20,0)

SELECT floor(9007199254740993)
-- refuses: cast it to DECIMAL(20,0)

SELECT trunc(CAST(big AS DECIMAL(20,0)), -1), round(big) FROM t WHERE id = 1
-- gives: 9223372036854775800 9223372036854775807

SELECT ceil(big), trunc(big * 11, -1), floor(-9007199254740991) FROM t WHERE id = 3
-- gives: 5.0 50.0 -9007199254740991.0
