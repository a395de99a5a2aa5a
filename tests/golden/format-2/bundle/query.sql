SELECT sym, sum(qty) AS qty FROM t AS OF EVENT 3 GROUP BY sym ORDER BY sym
