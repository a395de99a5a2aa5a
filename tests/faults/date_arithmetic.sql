SELECT id FROM t WHERE ts < d + INTERVAL '9 hours'
-- gives: 1

SELECT d + INTERVAL '1 day', d - INTERVAL '1 minute', INTERVAL '1 hour' + d, d + 1, d - 1 FROM t WHERE id = 2
-- gives: 2025-03-02 2025-02-28T23:59:00 2025-03-01T01:00:00 2025-03-02 2025-02-28

SELECT id FROM t WHERE d - DATE '2025-03-01' BETWEEN 3 AND 30
-- gives: 1
