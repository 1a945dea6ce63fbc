"""The same races on what real data does to fast paths, with 1M records to an input."""

import json
import random
from collections.abc import Callable
from pathlib import Path

from batch import race_check, race_diff, race_parse, race_uv
from inputs import access_log, events, items

COUNT = 1_000_000
AGENT_TAIL = " MicroMessenger/8.0.47(0x18002f2c) NetType/WIFI Language/zh_CN" * 8
NESTED = {"device": {"os": "iOS", "screen": [1179, 2556]}, "tags": [{"k": "ab", "v": 2}, None]}


def rewritten(path: str, name: str, change: Callable[[str], str]) -> str:
    target = Path(f"{name}-{path}")
    if not target.exists():
        random.seed(1)
        with Path(path).open() as lines:
            target.write_text("".join(map(change, lines)))
    return str(target)


def shuffle_keys(line: str) -> str:
    fields = list(json.loads(line).items())
    random.shuffle(fields)
    return json.dumps(dict(fields)) + "\n"


def quote_cells(line: str) -> str:
    cells = line.rstrip("\n").split(",")
    if cells[0] != "item_id":
        cells[1] += ',\n5"" wide, 红色'
    return '"' + '","'.join(cells) + '"\n'


def respell(line: str) -> str:
    cells = line.split(",")
    if cells[0] != "item_id":
        cells[4] += "0"
        cells[9] = cells[9].replace(" ", "T")
    return ",".join(cells)


def one_user_mostly(line: str) -> str:
    return line if random.random() < 0.1 else line.replace('"uid":', '"uid":"bot","was":')


def odd() -> None:
    log = access_log(COUNT)
    long_agents = rewritten(log, "long", lambda line: f'{line[:-2]}{AGENT_TAIL}"\n')
    escaped = rewritten(log, "cjk", lambda line: line.replace("?", r"/\xE7\xBA\xA2\xE8\x89\xB2?"))
    race_parse("long user agents", long_agents)
    race_parse("Chinese in every request, as nginx escapes it", escaped)
    race_parse("gzip", access_log(COUNT, "log.gz"))
    race_parse("a pipe", log, is_piped=True)

    plain, context = events(COUNT), f'{{"context":{json.dumps(NESTED)},'
    race_uv("keys in changing order", rewritten(plain, "order", shuffle_keys))
    race_uv("nested JSON", rewritten(plain, "nested", lambda line: context + line[1:]))
    race_uv("Chinese ids", rewritten(plain, "cjk", lambda line: line.replace(':"u', ':"微信用户')))
    race_uv("one user in 90% of events", rewritten(plain, "hot", one_user_mostly))
    race_uv("gzip", events(COUNT, "jsonl.gz"))
    race_uv("a pipe", plain, is_piped=True)

    old, new = (rewritten(items(COUNT, night), "quoted", quote_cells) for night in (0, 1))
    # DuckDB's parallel reader refuses these files.
    race_diff("every cell quoted, with newlines and Chinese", old, new, is_parallel=False)
    shuffled = rewritten(items(COUNT, 0, "jsonl"), "order", shuffle_keys)
    race_check("keys in changing order", shuffled, items(COUNT, 1))
    respelt = rewritten(items(COUNT, 1), "respelt", respell)
    race_check("every price and time spelt in two ways", items(COUNT, 0, "jsonl"), respelt)
