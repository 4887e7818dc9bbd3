"""InfluxDB 1.x. A process has one HTTP listener, so the secure port is a second one with its own data."""

import base64
import http.client
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from urllib.parse import urlencode

from database import Database, Rows, parsed, statement_in
from failure import Failure
from ports import LOOPBACK
from server import PASSWORD, PATIENCE_SECONDS, USERNAME, Answer

CREDENTIALS = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()


class InfluxDb(Database):
    title = "InfluxDB"
    usual_port = 8086
    url_pattern = "http://{address}"
    package_by_program = {"influxd": "influxdb"}

    def configure(self) -> None:
        secure = f"""\
bind-address = "{LOOPBACK}:{self.secure_port}"
auth-enabled = true
https-enabled = true
https-certificate = "server.pem"
https-private-key = "server.key"
"""
        # The limits on series belong in the section on data, and all other settings in that on HTTP.
        lines = self.with_settings(f'bind-address = "{LOOPBACK}:{self.port}"').splitlines(keepends=True)
        limits = [line for line in lines if line.startswith(("max-series-", "max-values-"))]
        others = [line for line in lines if line not in limits]
        self.configure_process("plain", "".join(others), "".join(limits))
        self.configure_process("secure", secure)

    def configure_process(self, name: str, http_section: str, data_section: str = "") -> None:
        # The switch for reporting has another name in Debian's build.
        configuration = f"""\
reporting-disabled = true
reporting-enabled = false
bind-address = "{LOOPBACK}:{self.ports.reserve()}"
[meta]
dir = "{name}/meta"
[data]
dir = "{name}/data"
wal-dir = "{name}/wal"
{data_section}
[monitor]
store-enabled = false
[http]
{http_section}"""
        (self.folder / f"{name}.conf").write_text(configuration)

    def launch(self) -> None:
        self.spawn("influxd", "run", "-config", "plain.conf")
        self.spawn("influxd", "run", "-config", "secure.conf")

    def answers(self) -> bool:
        # The first administrator needs no credentials, and making the same one again is no error.
        password = PASSWORD.replace("\\", "\\\\").replace("'", "\\'")
        for secure in (False, True):
            self.run(f"CREATE USER {USERNAME} WITH PASSWORD '{password}' WITH ALL PRIVILEGES", secure)
        return True

    def obey(self, command: Sequence[str]) -> Answer:
        match command:
            case ["secure", "run", text]:
                return {"rows": self.run(statement_in(text), secure=True)}
            case ["write", text] | ["secure", "write", text]:
                match parsed(text):
                    case {"database": str(database), "lines": str(lines)}:
                        self.post("/write", {"db": database}, lines, secure=command[0] == "secure")
                        return {"rows": []}
                raise Failure('expected `write {"database": TEXT, "lines": TEXT}`')
            case _:
                return super().obey(command)

    def run(self, statement: str, secure: bool = False) -> Rows:
        # Chunks are not cut short by max-row-limit.
        reply = self.post("/query", {"epoch": "ns", "chunked": "true"}, urlencode({"q": statement}), secure)
        rows: Rows = []
        for chunk in map(json.loads, reply.splitlines()):
            for result in chunk.get("results", [chunk]):
                if "error" in result:
                    raise Failure(result["error"])
                rows += [row for series in result.get("series", []) for row in series.get("values", [])]
        return rows

    def post(self, path: str, parameters: Mapping[str, str], body: str, secure: bool) -> bytes:
        connection = (
            http.client.HTTPSConnection(
                LOOPBACK, self.secure_port, timeout=PATIENCE_SECONDS, context=self.tls_context()
            )
            if secure
            else http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_SECONDS)
        )
        kind = "application/x-www-form-urlencoded" if path == "/query" else "text/plain"
        headers = {"Authorization": CREDENTIALS, "Content-Type": kind}
        with closing(connection):
            try:
                connection.request("POST", f"{path}?{urlencode(parameters)}", body.encode(), headers)
                response = connection.getresponse()
                reply = response.read()
            except http.client.HTTPException as error:
                raise ConnectionError(repr(error)) from error
        if response.status >= 300:
            raise Failure(f"InfluxDB answered {response.status}: {reply.decode(errors='replace').strip()}")
        return reply
