SELECT id FROM t WHERE (k, id) NOT IN ((7, 1), (5, 2))
-- gives: 3

SELECT (k, id) = (5, 2), (k, id) <> (5, 1), (id, k) < (2, 9), (id, k) < (3, 0) FROM t WHERE id = 2
-- gives: NULL true NULL true

SELECT id FROM t WHERE (k, id) NOT IN ((7, 1), (0, 2), (1, 2), (2, 2), (3, 2), (4, 2), (5, 2), (6, 2), (7, 2),
(8, 2), (9, 2), (10, 2), (11, 2), (12, 2), (13, 2), (14, 2), (15, 2))
-- gives: 3

SELECT id = ANY([1, NULL]), id = ANY([1, k]), id = ANY(array_append([1], k)) FROM t
-- a session gives: NULL NULL NULL; NULL false false; true true true
