SELECT t.id FROM t JOIN t u ON t.id IS NOT DISTINCT FROM u.id WHERE t.k = u.k
-- gives: 1; 3

SELECT t.id, a.id FROM t LEFT JOIN a ON (t.k IS NOT DISTINCT FROM a.k) AND t.id + 2 = a.id
-- gives: 1 NULL; 2 4; 3 NULL

COPY (SELECT id, arrow_cast(d, 'Dictionary(Int32, Date32)') AS d FROM (VALUES (5, DATE '2025-01-03'), (6, NULL)) v (id, d))
TO '{dir}/d.parquet';
CREATE EXTERNAL TABLE p STORED AS PARQUET LOCATION '{dir}/d.parquet';
SELECT count(*) FROM t JOIN p
ON arrow_try_cast(arrow_cast(t.s, 'Dictionary(Int32, Utf8)'), 'Dictionary(Int32, Date32)') IS NOT DISTINCT FROM p.d
-- gives: 3
