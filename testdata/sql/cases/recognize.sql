CREATE TABLE t (
  id INT, g STRING, n INT, amount DECIMAL(10, 2), name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json');

CREATE TABLE result_sink (shape STRING, g STRING, first_id INT, last_id INT, steps BIGINT, total INT) WITH ('connector' = 'print');

INSERT INTO result_sink
SELECT 'rise', * FROM t MATCH_RECOGNIZE (
  PARTITION BY g ORDER BY ts
  MEASURES low.id AS first_id, fall.id AS last_id, COUNT(up.id) AS steps, SUM(up.n) AS total
  AFTER MATCH SKIP TO NEXT ROW
  PATTERN (low up+ fall) WITHIN INTERVAL '2' DAY
  DEFINE up AS LAST(up.n, 1) IS NULL AND up.n >= low.n OR up.n >= LAST(up.n, 1), fall AS fall.n IS NULL OR fall.n < LAST(up.n)
)
UNION ALL
SELECT 'gap', '', * FROM t MATCH_RECOGNIZE (
  ORDER BY ts
  MEASURES FIRST(a.id) AS first_id, c.id AS last_id, COUNT(b.id) AS steps, MAX(b.n) AS total
  PATTERN (a{2} b+? c)
  DEFINE a AS a.g = 'a', c AS c.g = 'b'
)
UNION ALL
SELECT 'last', '', * FROM t MATCH_RECOGNIZE (
  ORDER BY ts
  MEASURES a.id AS first_id, c.id AS last_id, COUNT(b.id) AS steps, MIN(b.n) AS total
  AFTER MATCH SKIP TO LAST c
  PATTERN (a b{1,3} c)
  DEFINE a AS a.n > 0, b AS b.n < 12, c AS c.n IS NULL OR c.n >= 12
);
