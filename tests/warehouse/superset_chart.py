"""Takes the steps that docs/guides/marts.md leaves to a browser, through Superset's API.

It prints the chart's points, a line for each.

Usage: superset_chart.py URL
"""

import sys
import time
from datetime import UTC, datetime

import requests

session = requests.Session()
session.trust_env = False


def call(method, path, body=None):
    answer = session.request(method, f"{sys.argv[1]}/api/v1/{path}", json=body)
    assert answer.ok, answer.text
    return answer.json()


def log_in():
    account = {"username": "admin", "password": "change-me", "provider": "db"}
    for _ in range(300):
        try:
            return call("POST", "security/login", account)["access_token"]
        except requests.ConnectionError:
            time.sleep(1)
    sys.exit("Superset has not started")


session.headers["Authorization"] = f"Bearer {log_in()}"
session.headers["X-CSRFToken"] = call("GET", "security/csrf_token/")["result"]
[database] = call("GET", "database/")["result"]
dataset = call("POST", "dataset/", {"database": database["id"], "table_name": "dm_sales"})
total = {"expressionType": "SIMPLE", "aggregate": "SUM", "column": {"column_name": "gmv"}}
query = {"columns": ["dt"], "metrics": [total]}
source = {"id": dataset["id"], "type": "table"}
[chart] = call("POST", "chart/data", {"datasource": source, "queries": [query]})["result"]
for point in sorted(chart["data"], key=lambda point: point["dt"]):
    day = datetime.fromtimestamp(point["dt"] / 1000, UTC).date()
    print(f"charted {day} {point['SUM(gmv)']}")
