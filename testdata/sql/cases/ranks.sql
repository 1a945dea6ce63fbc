SET 'execution.runtime-mode' = 'batch';

CREATE TABLE t (
  id INT, g STRING, n INT, amount DECIMAL(10, 2), name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json');

CREATE TABLE result_sink (g STRING, id INT, place BIGINT) WITH ('connector' = 'print');

INSERT INTO result_sink
SELECT g, id, place FROM (
  SELECT g, id, RANK() OVER (PARTITION BY g ORDER BY n DESC) AS place FROM t
) WHERE place <= 3
UNION ALL
SELECT g, -id, DENSE_RANK() OVER (PARTITION BY g ORDER BY ts) FROM t;
