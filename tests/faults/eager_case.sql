SELECT id FROM t WHERE CASE WHEN id <> 2 THEN 6 / (id - 2) > 1 ELSE false END
-- gives: 3
