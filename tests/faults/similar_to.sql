SELECT id FROM t WHERE s SIMILAR TO 'b'
-- gives:

SELECT id FROM t WHERE s SIMILAR TO 'a.c|x%'
-- gives: 3

SELECT id FROM t WHERE s NOT SIMILAR TO '_[a-b]+%' OR s SIMILAR TO 'a#_c' ESCAPE '#'
-- gives: 3

SELECT id FROM t WHERE 'abc' SIMILAR TO s
-- refuses: use ~ or LIKE
