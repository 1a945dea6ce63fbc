"""Each kind of output: its address for a job, which leads through a proxy, and how it is read back.

Reading goes straight to the server or the files. An embedded table is read by rtdw, since no other
program knows its layout. So are S3 and Paimon, whose readers `tests/lake` compares with others.
"""

import base64
import json
import os
import struct
import subprocess
import urllib.error
import urllib.request

import pymysql
from proxy import LOOPBACK, Proxy
from servers import port_of, services
from workloads import Changes, Events, Sums, Visitors

PATIENCE = "timeout=2s&retry=4s"
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def read_files(paths):
    return [record for path in paths for record in parse_lines(path.read_text())]


def http_get(port, path):
    """None for what is not there."""
    url = f"http://{LOOPBACK}:{port}{path}"
    try:
        return HTTP.open(
            urllib.request.Request(url, headers={"Accept": "application/json"}), None, 20
        ).read()
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None
        raise


class Sink:
    server = None
    workloads = [Events]
    # A directory does not say in which order its files were written.
    keeps_order = True

    def __init__(self, plan):
        self.proxies = []
        if self.server:
            self.proxies.append(Proxy(port_of(self.server), plan))
            self.place = f"{LOOPBACK}:{self.proxies[0].port}"


class File(Sink):
    def address(self, folder, name):
        return f"{folder}/out.jsonl"

    def read(self, folder, name):
        return read_files(folder.glob("out.jsonl"))


class Directory(Sink):
    keeps_order = False

    def address(self, folder, name):
        return f"{folder}/out/"

    def read(self, folder, name):
        return read_files(folder.glob("out/[!._]*"))


class Stream(Sink):
    def address(self, folder, name):
        return "stream:out"

    def read(self, folder, name):
        return read_files(sorted(folder.glob("home/streams/out/[!._]*.jsonl")))


class Embedded(Sink):
    workloads = [Changes, Sums, Visitors]

    def address(self, folder, name):
        return "table:out"

    def read(self, folder, name):
        query = ["table-query", "table:out", "--home", folder / "home"]
        return parse_lines(subprocess.run(query, check=True, capture_output=True, text=True).stdout)


class Kafka(Sink):
    server = "kafka"

    def __init__(self, plan):
        super().__init__(plan)
        proxy = self.proxies[0]
        host = LOOPBACK.encode()
        proxy.rewrites.append(
            (host + struct.pack(">i", proxy.server_port), host + struct.pack(">i", proxy.port))
        )

    def address(self, folder, name):
        return f"kafka://{self.place}/{name}?{PATIENCE}&partitions=2"

    def read(self, folder, name):
        committed = ["-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10"]
        return parse_lines(services("tool", "kcat", "-C", "-e", "-q", "-t", name, *committed))


class MySQL(Sink):
    server = "mysql"
    workloads = [Changes, Sums, Visitors]

    def address(self, folder, name):
        return f"mysql://root@{self.place}/test/{name}?{PATIENCE}&ssl-mode=disabled"

    def read(self, folder, name):
        login = {"host": LOOPBACK, "port": port_of("mysql"), "user": "root", "database": "test"}
        with pymysql.connect(**login, cursorclass=pymysql.cursors.DictCursor) as connection:
            cursor = connection.cursor()
            cursor.execute(f"SELECT * FROM `{name}`")
            return cursor.fetchall()


class Redis(Sink):
    server = "redis"
    workloads = [Changes, Sums, Visitors]
    SCRIPT = """local rows = {}
        for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
            redis.setresp(3)
            table.insert(rows, cjson.encode(redis.call('HGETALL', key).map))
        end
        return table.concat(rows, '\\n')"""

    def address(self, folder, name):
        return f"redis://{self.place}/{name}?{PATIENCE}"

    def read(self, folder, name):
        return parse_lines(
            services("tool", "redis-cli", "-e", "EVAL", self.SCRIPT, "0", f"{name}:*")
        )


class HBase(Sink):
    server = "hbase"
    workloads = [Changes, Sums, Visitors]

    def address(self, folder, name):
        return f"hbase://{self.place}/{name}?{PATIENCE}"

    def read(self, folder, name):
        rows = []
        for row in json.loads(http_get(port_of("hbase"), f"/{name}/*") or "{}").get("Row", []):
            cells = {}
            for cell in row["Cell"]:
                column = base64.b64decode(cell["column"]).decode()
                cells[column.partition(":")[2]] = base64.b64decode(cell["$"]).decode()
            rows.append(cells)
        return rows


class HDFS(Sink):
    server = "hdfs"
    keeps_order = False

    def __init__(self, plan):
        super().__init__(plan)
        # The NameNode sends a client on to the DataNode, whose port is two above its own.
        datanode = Proxy(port_of("hdfs") + 2, plan)
        self.proxies.append(datanode)
        self.proxies[0].rewrites.append(
            (
                f"//{LOOPBACK}:{datanode.server_port}".encode(),
                f"//{LOOPBACK}:{datanode.port}".encode(),
            )
        )

    def address(self, folder, name):
        return f"webhdfs://etl@{self.place}/test/{name}/?{PATIENCE}"

    def read(self, folder, name):
        path = f"/webhdfs/v1/test/{name}"
        listing = json.loads(http_get(port_of("hdfs"), f"{path}?op=LISTSTATUS"))
        records = []
        for file in listing["FileStatuses"]["FileStatus"]:
            if file["pathSuffix"][0] not in "._":
                records += parse_lines(
                    http_get(port_of("hdfs"), f"{path}/{file['pathSuffix']}?op=OPEN")
                )
        return records


def query(address):
    return parse_lines(
        subprocess.run(["table-query", address], check=True, capture_output=True, text=True).stdout
    )


class S3(Sink):
    server = "s3"
    keeps_order = False
    PLACE = "s3://test/{name}/?endpoint=http://{host}"

    def __init__(self, plan):
        super().__init__(plan)
        os.environ.update(AWS_ACCESS_KEY_ID="testkey", AWS_SECRET_ACCESS_KEY="testsecret")

    def address(self, folder, name):
        return f"{self.PLACE.format(name=name, host=self.place)}&{PATIENCE}"

    def read(self, folder, name):
        return query(self.PLACE.format(name=name, host=f"{LOOPBACK}:{port_of('s3')}"))


# So few of each that a short job compacts and expires.
EAGER = (
    "num-sorted-run.compaction-trigger=3&snapshot.num-retained.min=2&snapshot.num-retained.max=2"
)


class Paimon(Sink):
    workloads = [Changes, Sums, Visitors]

    def address(self, folder, name):
        return f"paimon:{folder}/out?iceberg=true&{EAGER}"

    def read(self, folder, name):
        return query(f"paimon:{folder}/out")


class PaimonOnS3(S3):
    workloads = [Changes, Sums, Visitors]
    keeps_order = True
    PLACE = "paimon:s3://test/{name}?endpoint=http://{host}"

    def address(self, folder, name):
        return f"{super().address(folder, name)}&{EAGER}"


SINKS = {
    "file": File,
    "directory": Directory,
    "stream": Stream,
    "table": Embedded,
    "kafka": Kafka,
    "mysql": MySQL,
    "redis": Redis,
    "hbase": HBase,
    "hdfs": HDFS,
    "s3": S3,
    "paimon": Paimon,
    "paimon-s3": PaimonOnS3,
}
