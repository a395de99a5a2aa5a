SELECT id FROM t WHERE (k ^ k) IS NULL
-- gives: 2

SELECT k ^ (k ^ id), (k ^ id) ^ k FROM t
-- gives: 1 1; 3 3; NULL NULL
