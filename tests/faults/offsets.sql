SELECT id, row_number() OVER (ORDER BY id) FROM (SELECT id, amt FROM t ORDER BY amt OFFSET 1)
-- gives: 1 1; 2 2

SELECT id FROM (SELECT id FROM t ORDER BY amt OFFSET 2) x
-- gives: 1

SELECT id FROM t ORDER BY amt OFFSET 1
-- lists: 2; 1

SELECT id FROM (SELECT id FROM t ORDER BY amt LIMIT NULL OFFSET 2) x
-- gives: 1
