"""Five queries of the Nexmark auction benchmark, on files in its shape.

Of every 50 events, 1 is a person, 3 are auctions and 46 are bids, and 10,000 come in a second.
Half the bids go to a hot auction, and three in four are by a hot bidder.
"""

from datetime import datetime, timedelta

from measure import TIMES
from views import generated, race, table

EVENTS = 5_000_000 * TIMES
# A job leaves its last windows open, and Flink closes them at the end of a file.
# So q5 stops before them.
CLOSED = datetime(2026, 1, 1, 23, 58) + timedelta(milliseconds=EVENTS // 10, seconds=-5)
MACROS = """
CREATE MACRO draw(n, salt, count) AS (hash(n * 16 + salt) % count)::BIGINT;
CREATE MACRO pick(n, salt, words) AS words[1 + draw(n, salt, len(words))];
CREATE MACRO moment(n) AS TIMESTAMP '2026-01-01 23:58:00' + to_milliseconds(n // 10);
CREATE MACRO spelt(t) AS strftime(t, '%Y-%m-%d %H:%M:%S.%g');
CREATE MACRO recent(n, salt, last, span, cold) AS
    CASE draw(n, salt, cold) WHEN 0 THEN greatest(0, last - draw(n, salt + 1, span))
    ELSE last // 100 * 100 END;
"""
TABLES = {
    "person": (
        "id BIGINT, name STRING, city STRING, state STRING, extra STRING",
        "n % 50 = 0",
        """n // 50 AS id, 'Person ' || draw(n, 0, 5000) AS name, 'City ' || draw(n, 1, 10) AS city,
        pick(n, 2, ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY']) AS state""",
    ),
    "auction": (
        "id BIGINT, seller BIGINT, category BIGINT, expires TIMESTAMP(3), extra STRING",
        "n % 50 BETWEEN 1 AND 3",
        """n // 50 * 3 + n % 50 - 1 AS id, recent(n, 0, n // 50, 1000, 4) AS seller,
        10 + draw(n, 2, 5) AS category, spelt(moment(n + 10 + draw(n, 3, 3300))) AS expires""",
    ),
    "bid": (
        "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, extra STRING",
        "n % 50 > 3",
        """recent(n, 0, n // 50 * 3 + 2, 100, 2) AS auction,
        recent(n, 2, n // 50, 1000, 4) AS bidder,
        (100 * pow(10, draw(n, 4, 6000) / 1000))::BIGINT AS price,
        pick(n, 5, ['web', 'app', 'mail', 'ads']) AS channel,
        'https://auctions.example.com/item.htm?query=' || draw(n, 6, 10000) AS url""",
    ),
}

WINDOW_COUNTS = """SELECT auction, window_start AS opens, window_end AS closes, COUNT(*) AS bids
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY auction, window_start, window_end"""
BANDS = ["", "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
COUNTS = [
    f"COUNT({what})" + (f" FILTER (WHERE {band})" if band else "")
    for what in ("*", "DISTINCT bidder", "DISTINCT auction")
    for band in BANDS
]
QUERIES = {
    "q3, sellers in three states": (
        ["person", "auction"],
        "name STRING, city STRING, state STRING, id BIGINT",
        """SELECT name, city, state, auction.id FROM auction JOIN person ON seller = person.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    ),
    "q4, the average winning bid": (
        ["auction", "bid"],
        "category BIGINT, average BIGINT",
        """SELECT category, AVG(winning) FROM (
            SELECT category, MAX(price) AS winning FROM auction a JOIN bid b ON a.id = b.auction
            WHERE b.ts BETWEEN a.ts AND a.expires GROUP BY a.id, category
        ) GROUP BY category""",
    ),
    "q5, the hottest auctions in a sliding window": (
        ["bid"],
        "auction BIGINT, bids BIGINT",
        f"""SELECT c.auction, c.bids FROM ({WINDOW_COUNTS}) c JOIN (
            SELECT opens, closes, MAX(bids) AS most FROM ({WINDOW_COUNTS}) GROUP BY opens, closes
        ) m ON c.opens = m.opens AND c.closes = m.closes AND c.bids >= m.most
        WHERE c.closes < TIMESTAMP '{CLOSED}'""",
    ),
    "q15, twelve daily counts": (
        ["bid"],
        ", ".join(["d STRING", *(f"n{number} BIGINT" for number in range(len(COUNTS)))]),
        f"""SELECT DATE_FORMAT(ts, 'yyyy-MM-dd'), {", ".join(COUNTS)} FROM bid
        GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd')""",
    ),
    "q18, each bidder's last bid on an auction": (
        ["bid"],
        f"{TABLES['bid'][0]}, ts TIMESTAMP(3)",
        """SELECT auction, bidder, price, channel, url, extra, ts FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS place
            FROM bid
        ) WHERE place <= 1""",
    ),
}


def nexmark() -> None:
    sources = ""
    for name, (columns, condition, values) in TABLES.items():
        rows = f"""SELECT {values}, md5(n::TEXT) AS extra, spelt(moment(n)) AS ts
            FROM range({EVENTS}) numbers(n) WHERE {condition}"""
        timed = f"{columns}, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND"
        sources += table(name, generated(name, rows, MACROS), timed, "json")
    for what, (names, columns, query) in QUERIES.items():
        race(f"Nexmark {what}", sources, names, columns, query)
