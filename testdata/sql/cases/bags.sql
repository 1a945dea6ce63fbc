CREATE TABLE t (
  id INT, g STRING, n INT, amount DECIMAL(10, 2), name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json');

CREATE TABLE result_sink (how STRING, n INT) WITH ('connector' = 'print');

INSERT INTO result_sink
SELECT 'both', * FROM (SELECT n FROM t WHERE id < 14 INTERSECT ALL SELECT n FROM t WHERE g = 'a')
UNION ALL
SELECT 'only', * FROM (SELECT n FROM t WHERE id < 14 EXCEPT ALL SELECT n FROM t WHERE g = 'a');
