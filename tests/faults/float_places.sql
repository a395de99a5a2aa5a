SELECT round('0.15'::DOUBLE, 1), round('2.675'::DOUBLE, 2), round('-4.35'::DOUBLE, 1), round('0.45'::DOUBLE, 1)
-- gives: 0.1 2.67 -4.3 0.5

SELECT round('0.25'::DOUBLE, 1), round('-0.125'::DOUBLE, 2), round(125::DOUBLE, -1), round(6::DOUBLE, -1), round(6::DOUBLE, -2)
-- gives: 0.3 -0.13 130.0 10.0 0.0

SELECT round('1e300'::DOUBLE, 20), round(1::DOUBLE, 400), round(1::DOUBLE, -400), round('5e-324'::DOUBLE, 324)
-- gives: 1e300 1.0 0.0 5e-324

SELECT trunc('0.29'::DOUBLE, 2), trunc('0.3'::DOUBLE, 1), trunc('-4.359'::DOUBLE, 2), trunc(199::DOUBLE, -2), trunc('1e308'::DOUBLE, 2)
-- gives: 0.29 0.3 -4.35 100.0 1e308

SELECT round('0.35'::REAL, 1), trunc('0.29'::REAL, 2), round('3e38'::REAL, 2)
-- gives: 0.3 0.29 3e38

SELECT round(x::DOUBLE, places), trunc(x::DOUBLE, places)
FROM (VALUES ('-inf', 1), ('0.15', 1), ('1.15', 2), (NULL, 1), ('1', NULL), ('NaN', 1)) v (x, places)
-- gives: -inf -inf; 0.1 0.1; 1.15 1.15; NULL NULL; NULL NULL; NaN NaN

SELECT t.id FROM t FULL JOIN t u ON t.f = u.f WHERE round(t.f, 2) IS NOT NULL
-- gives: 1; 1; 2; 3; 3
