SELECT (SELECT id FROM t WHERE k > 99) IS NULL
-- gives: true

SELECT coalesce((SELECT amt FROM t WHERE k > 99), 1), count((SELECT id FROM t WHERE k > 99)) FROM t
-- gives: 1.00 0

SELECT id, (SELECT t.id FROM t WHERE t.id = a.id) IS NULL FROM a WHERE id > 1
-- gives: 3 false; 4 true
