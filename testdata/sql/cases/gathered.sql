CREATE TABLE t (
  id INT, g STRING, n INT, amount DECIMAL(10, 2), name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json');

CREATE TABLE result_sink (g STRING, names STRING, middle DOUBLE, twelves STRING, digest STRING, is_plain BOOLEAN) WITH ('connector' = 'print');

INSERT INTO result_sink
SELECT g, ARRAY_JOIN(ARRAY_SORT(ARRAY_EXCEPT(ARRAY_AGG(name), ARRAY['bob '])), '|', '?'), PERCENTILE(n, 0.9),
  CAST(COLLECT(n) FILTER (WHERE n = 12) AS STRING), SHA2(MAX(name), 256), MIN(name) SIMILAR TO '[[:ALPHA:]]+( |_)?'
FROM t GROUP BY g;
