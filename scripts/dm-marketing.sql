-- dm-marketing.sh runs this, and gives each address by its name.
CREATE TEMPORARY TABLE facts (
    order_id BIGINT, status STRING, uid STRING, amount DECIMAL(12, 2), updated_at TIMESTAMP(0),
    PRIMARY KEY (order_id, status) NOT ENFORCED
) WITH ('connector' = 'rtdw', 'address' = '${dwd_order_facts}');

CREATE TEMPORARY TABLE coupons (
    coupon_id BIGINT PRIMARY KEY NOT ENFORCED, campaign STRING, discount DECIMAL(12, 2), order_id BIGINT
) WITH ('connector' = 'rtdw', 'address' = '${dwd_coupons}');

CREATE TEMPORARY TABLE visitors (stat_date DATE, campaign STRING, uid STRING, nginx_ts BIGINT)
WITH ('connector' = 'rtdw', 'address' = '${dwd_campaign_visitors}');

CREATE TEMPORARY VIEW payments AS
SELECT order_id, uid, amount, updated_at AS paid_at, CAST(updated_at AS DATE) AS stat_date
FROM facts WHERE status = 'paid';

CREATE TEMPORARY TABLE coupon_use (
    campaign STRING PRIMARY KEY NOT ENFORCED, issued BIGINT, used BIGINT, discount DECIMAL(18, 2), gmv DECIMAL(18, 2)
) WITH ('connector' = 'rtdw', 'address' = '${dm_coupons}');

INSERT INTO coupon_use
SELECT c.campaign, COUNT(*), COUNT(c.order_id), SUM(IF(p.order_id IS NULL, 0, c.discount)), COALESCE(SUM(p.amount), 0)
FROM coupons c LEFT JOIN payments p ON p.order_id = c.order_id
GROUP BY c.campaign;

-- A payment counts for every campaign that brought its user earlier that day.
CREATE TEMPORARY TABLE conversion (
    stat_date DATE, campaign STRING, visitors BIGINT, buyers BIGINT, gmv DECIMAL(18, 2),
    PRIMARY KEY (stat_date, campaign) NOT ENFORCED
) WITH ('connector' = 'rtdw', 'address' = '${dm_campaigns}');

INSERT INTO conversion
SELECT v.stat_date, v.campaign, COUNT(DISTINCT v.uid), COUNT(DISTINCT p.uid), COALESCE(SUM(p.amount), 0)
FROM visitors v LEFT JOIN payments p
    ON p.uid = v.uid AND p.stat_date = v.stat_date AND p.paid_at >= CAST(TO_TIMESTAMP_LTZ(v.nginx_ts, 3) AS TIMESTAMP(0))
GROUP BY v.stat_date, v.campaign;
