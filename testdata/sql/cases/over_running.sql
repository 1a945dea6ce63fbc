CREATE TABLE t (
  id INT, g STRING, n INT, amount DECIMAL(10, 2), name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json');

CREATE TABLE result_sink (id INT, total DECIMAL(38, 2), seen BIGINT, kinds BIGINT, most INT, before_it INT, first_name STRING) WITH ('connector' = 'print');

INSERT INTO result_sink
SELECT id, SUM(amount) OVER w, COUNT(*) OVER w, COUNT(DISTINCT n) OVER w, MAX(n) OVER w, LAG(id, 2, -1) OVER w,
  FIRST_VALUE(name) OVER w
FROM t WINDOW w AS (PARTITION BY g ORDER BY ts);
