"""The queries of the Nexmark auction benchmark that Flink runs, on files in its shape.

Of every 50 events, 1 is a person, 3 are auctions and 46 are bids, and 10,000 come in a second.
Half the bids go to a hot auction, and three in four are by a hot bidder.
"""

import os
import shlex
import subprocess
import sys
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path

from measure import TIMES
from views import Race, generated, table

EVENTS = 2_000_000 * TIMES
# A job leaves its last windows open, and Flink closes them at the end of a file.
# So the queries with windows stop before them.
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
        pick(n, 5, ['Web', 'App', 'Mail', 'Ads', 'partner-' || draw(n, 7, 10000)]) AS channel,
        'https://auctions.example.com/d' || draw(n, 8, 99) || '/e' || draw(n, 9, 99)
            || '/f/item.htm?query=1'
            || if(draw(n, 10, 10) = 0, '', '&channel_id=' || draw(n, 6, 10000)) AS url""",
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
BID = f"{TABLES['bid'][0]}, ts TIMESTAMP(3)"
SHORT_BID = "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP(3), extra STRING"
WINDOWS = "bidder BIGINT, bids BIGINT, opens TIMESTAMP(3), closes TIMESTAMP(3)"
DAY = "DATE_FORMAT(ts, 'yyyy-MM-dd')"
MINUTE = "DATE_FORMAT(ts, 'HH:mm')"
CHANNEL_ID = "REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2)"
COUNT_CHAR = {
    "CountChar.java": """import org.apache.flink.table.functions.ScalarFunction;
public class CountChar extends ScalarFunction {
    public long eval(String text, String letter) {
        return text.chars().filter(c -> c == letter.charAt(0)).count();
    }
}""",
    "count_char.py": """import json, sys
for line in sys.stdin:
    print(json.dumps([text.count(letter) for text, letter in json.loads(line)]), flush=True)""",
}


def numbers(count: int) -> str:
    return ", ".join(f"n{number} BIGINT" for number in range(count))


def tumble(name: str, time: str = "ts") -> str:
    return f"TABLE(TUMBLE(TABLE {name}, DESCRIPTOR({time}), INTERVAL '10' SECOND))"


# Where rows may tie for a place, `extra` decides, so that both sides keep the same.
RACES = [
    Race("q0, every bid", ["bid"], SHORT_BID, "SELECT auction, bidder, price, ts, extra FROM bid"),
    Race(
        "q1, prices in another currency",
        ["bid"],
        SHORT_BID.replace("price BIGINT", "price DECIMAL(23, 3)"),
        "SELECT auction, bidder, price * 0.908, ts, extra FROM bid",
    ),
    Race(
        "q2, the bids of a few auctions",
        ["bid"],
        "auction BIGINT, price BIGINT",
        "SELECT auction, price FROM bid WHERE auction % 123 = 0",
    ),
    Race(
        "q3, sellers in three states",
        ["person", "auction"],
        "name STRING, city STRING, state STRING, id BIGINT",
        """SELECT name, city, state, auction.id FROM auction JOIN person ON seller = person.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    ),
    Race(
        "q4, the average winning bid",
        ["auction", "bid"],
        "category BIGINT, average BIGINT",
        """SELECT category, AVG(winning) FROM (
            SELECT category, MAX(price) AS winning FROM auction a JOIN bid b ON a.id = b.auction
            WHERE b.ts BETWEEN a.ts AND a.expires GROUP BY a.id, category
        ) GROUP BY category""",
        changes=True,
    ),
    Race(
        "q5, the hottest auctions in a sliding window",
        ["bid"],
        "auction BIGINT, bids BIGINT",
        f"""SELECT c.auction, c.bids FROM ({WINDOW_COUNTS}) c JOIN (
            SELECT opens, closes, MAX(bids) AS most FROM ({WINDOW_COUNTS}) GROUP BY opens, closes
        ) m ON c.opens = m.opens AND c.closes = m.closes AND c.bids >= m.most
        WHERE c.closes < TIMESTAMP '{CLOSED}'""",
    ),
    Race(
        "q7, the highest bids of each window",
        ["bid"],
        SHORT_BID,
        f"""SELECT auction, bidder, price, ts, extra FROM bid JOIN (
            SELECT MAX(price) AS most, window_end AS closes FROM {tumble("bid")}
            GROUP BY window_start, window_end
        ) ON price = most
        WHERE ts BETWEEN closes - INTERVAL '10' SECOND AND closes
            AND closes < TIMESTAMP '{CLOSED}'""",
    ),
    Race(
        "q8, new users who sell at once",
        ["person", "auction"],
        "id BIGINT, name STRING, opens TIMESTAMP(3)",
        f"""SELECT id, name, p.window_start FROM (
            SELECT id, name, window_start, window_end FROM {tumble("person")}
            GROUP BY id, name, window_start, window_end
        ) p JOIN (
            SELECT seller, window_start, window_end FROM {tumble("auction")}
            GROUP BY seller, window_start, window_end
        ) a ON id = seller AND p.window_start = a.window_start AND p.window_end = a.window_end
        WHERE p.window_end < TIMESTAMP '{CLOSED}'""",
    ),
    Race(
        "q9, each auction's winning bid",
        ["auction", "bid"],
        f"{TABLES['auction'][0]}, ts TIMESTAMP(3), bidder BIGINT, price BIGINT, bid_extra STRING",
        """SELECT id, seller, category, expires, extra, ts, bidder, price, bid_extra FROM (
            SELECT a.*, bidder, price, b.extra AS bid_extra,
                ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, b.ts, b.extra) AS place
            FROM auction a, bid b WHERE id = auction AND b.ts BETWEEN a.ts AND expires
        ) WHERE place <= 1""",
        changes=True,
    ),
    Race(
        "q10, bids in a folder for each minute",
        ["bid"],
        f"{SHORT_BID}, dt STRING, hm STRING",
        f"SELECT auction, bidder, price, ts, extra, {DAY}, {MINUTE} FROM bid",
        is_archive=True,
    ),
    Race(
        "q11, each user's sessions",
        ["bid"],
        WINDOWS,
        f"""SELECT * FROM (
            SELECT bidder, COUNT(*), SESSION_START(ts, INTERVAL '10' SECOND),
                SESSION_END(ts, INTERVAL '10' SECOND) AS closes
            FROM bid GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND)
        ) WHERE closes < TIMESTAMP '{CLOSED}'""",
    ),
    Race(
        "q12, each user's bids by the clock",
        ["bid"],
        WINDOWS,
        f"""SELECT bidder, COUNT(*), window_start, window_end FROM {tumble("arrived", "clock")}
        GROUP BY bidder, window_start, window_end""",
        is_compared=False,
    ),
    Race(
        "q13, a lookup in a file",
        ["bid"],
        SHORT_BID,
        """SELECT auction, bidder, price, ts, label FROM arrived
        JOIN labels FOR SYSTEM_TIME AS OF arrived.clock ON MOD(auction, 10000) = labels.id""",
    ),
    Race(
        "q14, a function in Python against one in Java",
        ["bid"],
        "auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), shift STRING, extra STRING, n BIGINT",
        """SELECT auction, bidder, price * 0.908,
            CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day'
                WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'night' ELSE 'other' END,
            extra, count_char(extra, 'c')
        FROM bid WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000""",
        before="CREATE TEMPORARY FUNCTION count_char AS 'CountChar';\n",
        flags=shlex.join(["--function", f"count_char BIGINT={sys.executable} count_char.py"]),
        jar="count_char.jar",
    ),
    Race(
        "q15, twelve daily counts",
        ["bid"],
        f"d STRING, {numbers(len(COUNTS))}",
        f"SELECT {DAY}, {', '.join(COUNTS)} FROM bid GROUP BY {DAY}",
        changes=True,
    ),
    Race(
        "q16, the same for each channel",
        ["bid"],
        f"channel STRING, d STRING, hm STRING, {numbers(len(COUNTS))}",
        f"""SELECT channel, {DAY}, MAX({MINUTE}), {", ".join(COUNTS)} FROM bid
        GROUP BY channel, {DAY}""",
        changes=True,
    ),
    Race(
        "q17, each auction's daily figures",
        ["bid"],
        f"auction BIGINT, d STRING, {numbers(8)}",
        f"""SELECT auction, {DAY}, {", ".join(COUNTS[:4])},
            MIN(price), MAX(price), AVG(price), SUM(price) FROM bid GROUP BY auction, {DAY}""",
        changes=True,
    ),
    Race(
        "q18, each bidder's last bid on an auction",
        ["bid"],
        BID,
        """SELECT auction, bidder, price, channel, url, extra, ts FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS place
            FROM bid
        ) WHERE place <= 1""",
        changes=True,
    ),
    Race(
        "q19, each auction's ten highest bids",
        ["bid"],
        f"{BID}, place BIGINT",
        """SELECT * FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, extra) AS place
            FROM bid
        ) WHERE place <= 10""",
        changes=True,
    ),
    Race(
        "q20, bids with their auctions",
        ["auction", "bid"],
        f"{BID}, seller BIGINT, expires TIMESTAMP(3), auction_extra STRING",
        """SELECT bid.*, seller, expires, a.extra FROM bid JOIN auction a ON auction = id
        WHERE category = 10""",
    ),
    Race(
        "q21, a channel's number by a pattern",
        ["bid"],
        "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, channel_id STRING",
        f"""SELECT auction, bidder, price, channel,
            CASE WHEN LOWER(channel) = 'web' THEN '0' WHEN LOWER(channel) = 'app' THEN '1'
                WHEN LOWER(channel) = 'mail' THEN '2' WHEN LOWER(channel) = 'ads' THEN '3'
                ELSE {CHANNEL_ID} END
        FROM bid
        WHERE {CHANNEL_ID} IS NOT NULL OR LOWER(channel) IN ('web', 'app', 'mail', 'ads')""",
    ),
    Race(
        "q22, the folders of a URL",
        ["bid"],
        "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, a STRING, b STRING, c STRING",
        """SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3),
            SPLIT_INDEX(url, '/', 4), SPLIT_INDEX(url, '/', 5) FROM bid""",
    ),
]


def build_count_char() -> None:
    for name, text in COUNT_CHAR.items():
        Path(name).write_text(text)
    jars = Path(str(import_module("pyflink").__file__)).with_name("lib") / "*"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "CountChar.java"], check=True)
    subprocess.run(["jar", "cf", "count_char.jar", "CountChar.class"], check=True)


def nexmark() -> None:
    sources = ""
    for name, (columns, condition, values) in TABLES.items():
        rows = f"""SELECT {values}, md5(n::TEXT) AS extra, spelt(moment(n)) AS ts
            FROM range({EVENTS}) numbers(n) WHERE {condition}"""
        timed = f"{columns}, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND"
        sources += table(name, generated(name, rows, MACROS), timed, "json")
    Path("labels.csv").write_text("".join(f"{number},label {number}\n" for number in range(10000)))
    sources += f"""CREATE TABLE labels (id BIGINT, label STRING) WITH ('format.type' = 'csv',
        'connector.type' = 'filesystem', 'connector.path' = '{Path("labels.csv").resolve()}');
CREATE VIEW arrived AS SELECT *, PROCTIME() AS clock FROM bid;\n"""
    build_count_char()
    chosen = os.environ.get("RTDW_BENCH_QUERIES", "").split()
    for race in RACES:
        if not chosen or race.what.split(",")[0] in chosen:
            race.run(sources)
