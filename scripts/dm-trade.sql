-- dm-trade.sh runs this, and gives each address by its name.
CREATE TEMPORARY TABLE facts (
    order_id BIGINT, status STRING, uid STRING, category STRING, region STRING, amount DECIMAL(12, 2),
    created_at TIMESTAMP(0), updated_at TIMESTAMP(0), PRIMARY KEY (order_id, status) NOT ENFORCED
) WITH ('connector' = 'rtdw', 'address' = '${dwd_order_facts}');

-- The accumulating snapshot: one row for each order, which fills as the order goes on.
CREATE TEMPORARY VIEW orders AS
SELECT order_id, MIN(uid) AS uid, COALESCE(MIN(category), 'unknown') AS category,
    COALESCE(MIN(region), 'unknown') AS region, MIN(amount) AS amount, MIN(created_at) AS created_at,
    MIN(updated_at) FILTER (WHERE status = 'paid') AS paid_at,
    MIN(updated_at) FILTER (WHERE status = 'shipped') AS shipped_at,
    MIN(updated_at) FILTER (WHERE status = 'received') AS received_at,
    MIN(updated_at) FILTER (WHERE status = 'refunded') AS refunded_at,
    MIN(updated_at) FILTER (WHERE status = 'cancelled') AS cancelled_at
FROM facts GROUP BY order_id;

CREATE TEMPORARY TABLE milestones (
    order_id BIGINT PRIMARY KEY NOT ENFORCED, uid STRING, category STRING, region STRING, amount DECIMAL(12, 2),
    created_at TIMESTAMP(0), paid_at TIMESTAMP(0), shipped_at TIMESTAMP(0), received_at TIMESTAMP(0),
    refunded_at TIMESTAMP(0), cancelled_at TIMESTAMP(0)
) WITH ('connector' = 'rtdw', 'address' = '${dm_orders}');

INSERT INTO milestones SELECT * FROM orders;

-- A refund lowers the net of the day on which its order was paid.
CREATE TEMPORARY TABLE gmv (
    stat_date DATE, category STRING, orders BIGINT, gmv DECIMAL(18, 2), refunded DECIMAL(18, 2), net DECIMAL(18, 2),
    PRIMARY KEY (stat_date, category) NOT ENFORCED
) WITH ('connector' = 'rtdw', 'address' = '${dm_gmv}');

INSERT INTO gmv
SELECT CAST(paid_at AS DATE), category, COUNT(*), SUM(amount),
    SUM(IF(refunded_at IS NULL, 0, amount)), SUM(IF(refunded_at IS NULL, amount, 0))
FROM orders WHERE paid_at IS NOT NULL GROUP BY CAST(paid_at AS DATE), category;

-- The periodic snapshot: what happened on each day, and the balance at its end.
CREATE TEMPORARY VIEW days AS
SELECT CAST(updated_at AS DATE) AS stat_date, COALESCE(region, 'unknown') AS region,
    COUNT(*) FILTER (WHERE status = 'created') AS created,
    SUM(IF(status = 'paid', amount, 0)) AS paid, SUM(IF(status = 'refunded', amount, 0)) AS refunded
FROM facts GROUP BY CAST(updated_at AS DATE), COALESCE(region, 'unknown');

CREATE TEMPORARY TABLE daily (
    stat_date DATE, region STRING, created BIGINT, paid DECIMAL(18, 2), refunded DECIMAL(18, 2),
    net_to_date DECIMAL(18, 2), PRIMARY KEY (stat_date, region) NOT ENFORCED
) WITH ('connector' = 'rtdw', 'address' = '${dm_trade_daily}');

INSERT INTO daily
SELECT stat_date, region, created, paid, refunded,
    SUM(paid - refunded) OVER (PARTITION BY region ORDER BY stat_date)
FROM days;
