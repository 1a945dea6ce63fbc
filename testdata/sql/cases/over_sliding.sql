CREATE TABLE t (
  id INT, g STRING, n INT, amount DECIMAL(10, 2), name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json');

CREATE TABLE result_sink (id INT, total INT, least_amount DECIMAL(10, 2), in_half_a_day BIGINT) WITH ('connector' = 'print');

INSERT INTO result_sink
SELECT id, SUM(n) OVER w, MIN(amount) OVER w, CAST(NULL AS BIGINT)
FROM t WINDOW w AS (PARTITION BY g ORDER BY ts ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)
UNION ALL
SELECT id, AVG(n) OVER w, MAX(amount) OVER w, COUNT(name) OVER w
FROM t WINDOW w AS (ORDER BY ts RANGE BETWEEN INTERVAL '12' HOUR PRECEDING AND CURRENT ROW);
