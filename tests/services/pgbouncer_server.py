"""PgBouncer in transaction pooling, before a PostgreSQL of its own."""

import packages
from ports import LOOPBACK
from postgresql_server import PostgreSql
from server import PASSWORD, USERNAME


class PgBouncer(PostgreSql):
    title = "PgBouncer"
    usual_port = 6432
    package_by_program = {"pgbouncer": "pgbouncer"}

    def choose_database_port(self) -> int:
        return self.ports.reserve()

    def configure(self) -> None:
        super().configure()
        password = PASSWORD.replace('"', '""')
        self.hand_over("users.txt", f'"postgres" ""\n"{USERNAME}" "{password}"\n')
        # Each transaction gets a session that is as good as new, as it may where many clients share a pool.
        configuration = f"""\
[databases]
postgres = host={LOOPBACK} port={self.database_port}
[pgbouncer]
listen_addr = {LOOPBACK}
listen_port = {self.port}
unix_socket_dir =
auth_type = hba
auth_hba_file = {self.data}/pg_hba.conf
auth_file = {self.data}/users.txt
client_tls_sslmode = allow
client_tls_cert_file = {self.data}/server.pem
client_tls_key_file = {self.data}/server.key
server_tls_sslmode = prefer
pool_mode = transaction
server_reset_query_always = 1
"""
        self.hand_over("pgbouncer.ini", configuration)

    def launch(self) -> None:
        super().launch()
        self.spawn(packages.find_program("pgbouncer") or "pgbouncer", self.data / "pgbouncer.ini")
