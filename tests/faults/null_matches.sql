SELECT id FROM t WHERE (s ~ '.*') IS NULL
-- gives: 2

SELECT id FROM t WHERE NOT (s ~* '.' || '*') OR NOT regexp_like(s, '.*')
-- gives:

SELECT id FROM t WHERE NOT array_has([7, NULL], k)
-- gives: 3
