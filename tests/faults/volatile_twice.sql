WITH r AS (SELECT id, random() AS x FROM t) SELECT count(*) FROM r p JOIN r q ON p.x = q.x
-- refuses: reading r twice

SELECT id FROM t WHERE random() BETWEEN 0.1 AND 0.2
-- refuses: BETWEEN on a volatile function

WITH r AS (SELECT id, random() AS x FROM t) SELECT count(*) FROM r WHERE x < 2
-- gives: 3
