SELECT * FROM generate_series(DATE '2025-03-08' + INTERVAL '9 hours', DATE '2025-03-08' + INTERVAL '10 hours', INTERVAL '1 hour')
-- lists: 2025-03-08T09:00:00; 2025-03-08T10:00:00

SELECT * FROM generate_series(9223372036854775807 + 1, 9223372036854775807 + 2)
-- refuses: Arguments must be literals

SELECT value FROM range(DATE '2025-03-08', TIMESTAMP '2025-03-08 07:00:00', INTERVAL '6 hours')
-- lists: 2025-03-08T00:00:00; 2025-03-08T06:00:00

SELECT count(*) FROM t, LATERAL generate_series(now() - INTERVAL '2 days', now(), INTERVAL '1 day') days (day)
-- gives: 9

SELECT * FROM generate_series(
  TIMESTAMP '2025-03-08 05:00:00' AT TIME ZONE 'Asia/Tokyo', TIMESTAMP '2025-03-08 06:00:00', INTERVAL '1 hour')
-- lists: 2025-03-08T05:00:00+09:00; 2025-03-08T06:00:00+09:00

SELECT * FROM range(DATE '9999-01-01', TIMESTAMP '9999-01-02 00:00:00', INTERVAL '1 day')
-- refuses: Timestamp(ns)
