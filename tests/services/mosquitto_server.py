"""Mosquitto, for MQTT."""

from failure import run_quietly
from packages import find_program
from ports import LOOPBACK
from server import PASSWORD, USERNAME, Server


class Mosquitto(Server):
    title = "Mosquitto"
    usual_port = 1883
    url_pattern = "mqtt://{address}"
    package_by_program = {"mosquitto": "mosquitto", "mosquitto_pub": "mosquitto-clients"}

    def configure(self) -> None:
        run_quietly("mosquitto_passwd", "-c", "-b", self.folder / "passwords", USERNAME, PASSWORD)
        # `user root` only stops root from changing user, which would let the broker outlive us.
        general = """\
per_listener_settings true
user root
max_queued_messages 0
set_tcp_nodelay true
persistence true
"""
        # The plain listener is last, so a setting that belongs to a listener goes to that one.
        listeners = f"""\
listener {self.secure_port} {LOOPBACK}
cafile ca.pem
certfile server.pem
keyfile server.key
password_file passwords
allow_anonymous false
listener {self.port} {LOOPBACK}
allow_anonymous true
"""
        (self.folder / "mosquitto.conf").write_text(general + listeners + "\n".join([*self.settings, ""]))

    def launch(self) -> None:
        self.spawn(find_program("mosquitto") or "mosquitto", "-c", "mosquitto.conf")

    def answers(self) -> bool:
        # All listeners are open before the loop that shook hands begins.
        with self.connect(self.port):
            return True
