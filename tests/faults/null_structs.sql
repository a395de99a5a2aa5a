COPY (SELECT id, map_entries(map([7], [id]))[id] AS p FROM t) TO '{dir}/p.parquet';
CREATE EXTERNAL TABLE p STORED AS PARQUET LOCATION '{dir}/p.parquet';
SELECT id, p.key FROM p
-- gives: 1 7; 2 NULL; 3 NULL

SELECT id, p.x, p.y.z FROM (SELECT id, nullif({x: id, y: {z: 1}}, {x: CAST(2 AS INT), y: {z: 1}}) AS p FROM t)
-- gives: 1 1 1; 2 NULL NULL; 3 3 1

SELECT unnest(nullif({x: id}, {x: CAST(2 AS INT)})) FROM t
-- gives: 1; 3; NULL
