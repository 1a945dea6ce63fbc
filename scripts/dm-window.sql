-- dm-window.sh runs this, and gives each address by its name.
CREATE TEMPORARY TABLE visits (
    nginx_ts BIGINT, uid STRING,
    seen_at AS TO_TIMESTAMP_LTZ(nginx_ts, 3),
    WATERMARK FOR seen_at AS seen_at - INTERVAL '10' MINUTE
) WITH ('connector' = 'rtdw', 'address' = '${dwd_traffic}');

CREATE TEMPORARY TABLE last_hour (window_end TIMESTAMP(0) PRIMARY KEY NOT ENFORCED, pv BIGINT, uv BIGINT)
WITH ('connector' = 'rtdw', 'address' = '${dm_last_hour}');

INSERT INTO last_hour
SELECT window_end, COUNT(*), COUNT(DISTINCT uid)
FROM TABLE(HOP(TABLE visits, DESCRIPTOR(seen_at), INTERVAL '10' MINUTE, INTERVAL '1' HOUR))
GROUP BY window_start, window_end;
