SELECT id FROM t WHERE ts - TIMESTAMP '2025-03-01' < INTERVAL '10 days'
-- gives: 1

SELECT id FROM t WHERE ts - TIMESTAMP '2025-03-01' > INTERVAL '1 month'
-- gives: 3

SELECT INTERVAL '36 hours' > INTERVAL '1 day', INTERVAL '24 hours' IN (INTERVAL '1 day')
-- gives: true true

SELECT n FROM (VALUES (1, INTERVAL '36 hours'), (2, INTERVAL '1 day')) v (n, span) ORDER BY span
-- lists: 2; 1

SELECT max(span) FROM (VALUES (INTERVAL '36 hours'), (INTERVAL '1 day')) v (span)
-- refuses: max() of intervals

SELECT DISTINCT * FROM (VALUES (INTERVAL '24 hours'), (INTERVAL '1 day'))
-- refuses: use extract(epoch
