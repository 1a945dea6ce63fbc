"""The tools that work on files, against DuckDB and ClickHouse."""

import json
import shlex
from pathlib import Path

from engines import CLICKHOUSE, DUCKDB, ask, require, require_same_rows, timed
from inputs import EVENTS, LINES, ROWS, access_log, events, items, megabytes, millions
from measure import RUNS, TENFOLD, Cost, command, once, print_row, settle

OURS, THEIRS = "ours.jsonl", "theirs.jsonl"
LOG_FIELDS = """remote_addr, remote_user, time_local, request, status, body_bytes_sent,
    http_referer, http_user_agent, nginx_ts, stat_date, method, path, query, protocol"""
TEXT_MACRO = r"""CREATE MACRO text(v) AS CASE WHEN v = '-' THEN NULL
    WHEN contains(v, '\x') THEN url_decode(replace(replace(v, '%', '%25'), '\x', '%'))
    ELSE v END;"""
# A search for the name is faster than a regular expression or a map of all parameters.
PARAM_MACRO = """CREATE MACRO param(query, name) AS CASE WHEN contains(query, name) THEN
    url_decode(replace(split_part(split_part(query, name, 2), '&', 1), '+', ' ')) END;"""
# What scripts/ods-traffic.sh selects, less the campaign, which the generated log lacks.
ODS_FIELDS = "nginx_ts,stat_date,remote_addr,path,status,uid,item_id,channel"


def duckdb(query: str, piped: str | None = None, macros: str = "") -> Cost:
    return timed(DUCKDB, f"{macros} COPY ({query}) TO '{THEIRS}' (FORMAT json)", THEIRS, piped)


def duckdb_log(path: str) -> str:
    """Splitting at spaces with the CSV reader is several times faster than a regular expression."""
    return f"""(
        SELECT *, clock[2:] || ' ' || zone[:-2] AS time_local,
            strptime(time_local, '%d/%b/%Y:%H:%M:%S %z') AS time,
            string_split(text(request), ' ') AS words
        FROM read_csv('{path}', delim = ' ', quote = '"', escape = '', header = false,
            auto_detect = false, columns = {{remote_addr: 'TEXT', ident: 'TEXT',
            remote_user: 'TEXT', clock: 'TEXT', zone: 'TEXT', request: 'TEXT',
            status: 'INT', body_bytes_sent: 'BIGINT', referer: 'TEXT', agent: 'TEXT'}})
    )"""


def race_parse(what: str, log: str, is_piped: bool = False) -> Cost:
    piped, ours_in, theirs_in = (log, "-", "/dev/stdin") if is_piped else (None, log, log)
    ours, _ = command(f"log-parse {ours_in} --to {OURS}", OURS, piped=piped)
    peer = duckdb(
        f"""SELECT remote_addr, text(remote_user) AS remote_user, time_local,
            text(request) AS request, status, body_bytes_sent, text(referer) AS http_referer,
            text(agent) AS http_user_agent, epoch_ms(time) AS nginx_ts,
            make_timestamp(epoch_us(time))::DATE AS stat_date, words[1] AS method,
            split_part(words[2], '?', 1) AS path, split_part(words[2], '?', 2) AS query,
            words[3] AS protocol
        FROM {duckdb_log(theirs_in)}""",
        piped,
        TEXT_MACRO,
    )
    require_same_rows(OURS, THEIRS, LOG_FIELDS)
    print_row(f"`log-parse`: {what} ({megabytes(log)}); DuckDB", ours, peer, [log])
    return ours


def clickhouse_parse(log: str) -> Cost:
    def text(column: str) -> str:
        decoded = rf"decodeURLComponent(replaceAll(replaceAll({column}, '%', '%25'), '\\x', '%'))"
        return rf"multiIf({column} = '-', NULL, position({column}, '\\x') > 0, {decoded}, {column})"

    columns = """remote_addr String, ident String, user String, clock String, zone String,
        request String, status Int32, body_bytes_sent Int64, referer String, agent String"""
    sql = f"""INSERT INTO FUNCTION file('{THEIRS}', JSONEachRow)
        WITH splitByChar(' ', request) AS words, splitByChar('?', words[2]) AS target,
            parseDateTimeInJodaSyntax(time_local, 'dd/MMM/yyyy:HH:mm:ss Z') AS time
        SELECT remote_addr, {text("user")} AS remote_user,
            concat(substring(clock, 2), ' ', substring(zone, 1, 5)) AS time_local, request, status,
            body_bytes_sent, {text("referer")} AS http_referer, {text("agent")} AS http_user_agent,
            toInt64(time) * 1000 AS nginx_ts, toDate(time) AS stat_date, words[1] AS method,
            target[1] AS path, target[2] AS query, words[3] AS protocol
        FROM file('{log}', CSV, '{columns}')
        SETTINGS format_csv_delimiter = ' ',
            input_format_csv_allow_whitespace_or_tab_as_delimiter = 1"""
    return timed(CLICKHOUSE, sql, THEIRS)


def race_params(log: str) -> None:
    ours, _ = command(f"log-parse {log} --params --select {ODS_FIELDS} --to {OURS}", OURS)
    params = [f"param(query, '&{name}=') AS {name}" for name in ODS_FIELDS.split(",")[5:]]
    peer = duckdb(
        f"""SELECT epoch_ms(time) AS nginx_ts, make_timestamp(epoch_us(time))::DATE AS stat_date,
            remote_addr, split_part(words[2], '?', 1) AS path, status, {", ".join(params)}
        FROM (SELECT *, '&' || split_part(words[2], '?', 2) AS query FROM {duckdb_log(log)})""",
        macros=TEXT_MACRO + PARAM_MACRO,
    )
    require_same_rows(OURS, THEIRS, ODS_FIELDS)
    print_row("`log-parse --params --select`, as the warehouse runs it; DuckDB", ours, peer, [log])


def parse() -> None:
    log = access_log()
    ours = race_parse(f"{millions(LINES)} combined lines", log)
    if not TENFOLD:
        peer = clickhouse_parse(log)
        require_same_rows(OURS, THEIRS, LOG_FIELDS)
        print_row("The same; ClickHouse", ours, peer, [log])
    race_params(log)


def race_uv(what: str, path: str, is_piped: bool = False) -> Cost:
    piped, ours_in, theirs_in = (path, "-", "/dev/stdin") if is_piped else (None, path, path)
    ours, _ = command(f"uv-dedupe {ours_in} --user uid --to {OURS}", OURS, piped=piped)
    peer = duckdb(
        f"""SELECT stat_date, count(*) AS pv, count(DISTINCT uid) AS uv
        FROM read_ndjson('{theirs_in}', columns = {{stat_date: 'TEXT', uid: 'TEXT'}}) GROUP BY 1""",
        piped,
    )
    require_same_rows(OURS, THEIRS, "stat_date, pv, uv")
    print_row(f"`uv-dedupe`: {what} ({megabytes(path)}); DuckDB", ours, peer, [path])
    return peer


def race_uv_of_parquet(source: str) -> None:
    """DuckDB writes the file, so that it is not laid out to suit rtdw."""
    path = source.replace(".jsonl", ".parquet")
    if not Path(path).exists():
        timed(DUCKDB, f"COPY (FROM read_ndjson('{source}')) TO '{path}'", path)
    ours, _ = command(f"uv-dedupe {path} --user uid --to {OURS}", OURS)
    peer = duckdb(
        f"SELECT stat_date, count(*) AS pv, count(DISTINCT uid) AS uv FROM '{path}' GROUP BY 1"
    )
    require_same_rows(OURS, THEIRS, "stat_date, pv, uv")
    print_row(f"The same events as Parquet ({megabytes(path)}); DuckDB", ours, peer, [path])


def uv() -> None:
    peer = race_uv(f"{millions(EVENTS)} JSON events of {millions(EVENTS // 5)} users", events())
    line = f"uv-dedupe {events()} --user uid --job uv --home warehouse --to table:uv"
    ours, _ = command(line, "warehouse")
    once(shlex.split(f"table-query table:uv --home warehouse --to {OURS}"))
    require_same_rows(OURS, THEIRS, "stat_date, pv, uv")
    print_row("The same with `--job`, into a table; DuckDB", ours, peer, [events()])
    race_uv_of_parquet(events())


def race_diff(what: str, old: str, new: str, is_parallel: bool = True) -> Cost:
    ours, _ = command(f"dim-sync-diff {new} --previous {old} --key item_id --to {OURS}", OURS)
    options = f"all_varchar = true, quote = '\"', escape = '\"', parallel = {is_parallel}"
    peer = duckdb(
        f"""SELECT CASE WHEN o.id IS NULL THEN '+I' WHEN n.item_id IS NULL THEN '-D' ELSE '+U' END
            AS _op, coalesce(n.item_id, o.id) AS item_id, n.* EXCLUDE (item_id, digest)
        FROM (SELECT *, hash(t) AS digest FROM read_csv('{new}', {options}) t) n
        FULL JOIN (SELECT item_id AS id, hash(t) AS digest FROM read_csv('{old}', {options}) t) o
        ON n.item_id = o.id WHERE n.digest IS DISTINCT FROM o.digest"""
    )
    require_same_rows(OURS, THEIRS, "_op, item_id, title, price, updated_at")
    print_row(f"`dim-sync-diff`: {what} ({megabytes(new)} each); DuckDB", ours, peer, [old, new])
    return peer


def second_night(old: str, new: str) -> Cost:
    """As scripts/dim-items.sh runs it. The table is left without the first night's rows."""
    job = "--key item_id --job items --home warehouse --to table:items"
    settle("warehouse")
    once(shlex.split(f"dim-sync-diff {old} {job} --baseline"))
    settle(None)
    cost, _ = once(shlex.split(f"dim-sync-diff {new} {job} --effective-from 2026-01-01"))
    once(shlex.split(f"table-query table:items --home warehouse --to {OURS}"))
    return cost


def diff() -> None:
    old, new = items(ROWS, 0), items(ROWS, 1)
    peer = race_diff(f"two shuffled CSVs of {millions(ROWS)} rows", old, new)
    ours = min(second_night(old, new) for _ in range(RUNS))
    ask(f"COPY (FROM '{THEIRS}' WHERE _op <> '-D') TO 'left.jsonl' (FORMAT json)")
    require_same_rows(OURS, "left.jsonl", "item_id, title, price, updated_at")
    print_row("The second night with `--job`, into a table; DuckDB", ours, peer, [new])


def race_check(what: str, realtime: str, offline: str) -> None:
    line = f"--realtime {realtime} --offline {offline} --key item_id --json"
    ours, report = command(f"realtime-vs-offline-check {line}", exit_code=1)
    columns = """{item_id: 'BIGINT', title: 'TEXT', category: 'TEXT', brand: 'TEXT',
        price: 'DECIMAL(18,2)', stock: 'INT', shop_id: 'INT', status: 'TEXT', image_url: 'TEXT',
        updated_at: 'TIMESTAMP'}"""
    peer = duckdb(
        f"""SELECT count(*) FILTER (r.item_id IS NULL) AS missing,
            count(*) FILTER (o.item_id IS NULL) AS extra,
            count(*) FILTER (r.digest <> o.digest) AS changed,
            count(*) FILTER (r.digest = o.digest) AS matched
        FROM (SELECT item_id, hash(t) AS digest
            FROM read_ndjson('{realtime}', columns = {columns}) t) r
        FULL JOIN (SELECT item_id, hash(t) AS digest
            FROM read_csv('{offline}', header = true, columns = {columns}) t) o
        ON r.item_id = o.item_id"""
    )
    theirs = json.loads(Path(THEIRS).read_text())
    require(theirs.items() <= json.loads(report).items(), f"DuckDB counts {theirs}")
    print_row(f"`realtime-vs-offline-check`: {what}; DuckDB", ours, peer, [realtime, offline])


def check() -> None:
    what = f"{millions(ROWS)} JSON rows against shuffled CSV"
    race_check(what, items(ROWS, 0, "jsonl"), items(ROWS, 1))
