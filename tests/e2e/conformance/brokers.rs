use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Destination, conforms, number_in, switch, too_long, trust};
use crate::harness::{Outcome, Service};
use crate::kafka::{Topic, broker_with_rights};

struct Kafka(Service);

impl Destination for Kafka {
    fn sink(&self, folder: &Path) -> String {
        let Service { secure_port, username, password, .. } = &self.0;
        let access =
            format!("username: {username}, password: {}, {}", json!(password), trust(&self.0, folder));
        format!("kafka: {{ brokers: '127.0.0.1:{secure_port}', topic: out, {access} }}")
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        Topic::existing(&self.0, "out").rows().iter().map(|row| row["n"].as_i64().unwrap()).collect()
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        switch(&self.0, is_reachable)
    }

    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        let verb = if is_permitted { "allow" } else { "revoke" };
        self.0.order(&format!("{verb} write topic out"));
        // Once it has this topic, the broker has heard of the change before it.
        self.0.order(&format!("topic after-{verb} 1"));
        true
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        too_long()
    }
}

#[test]
fn kafka() {
    let kafka = broker_with_rights();
    kafka.order("allow read topic out");
    kafka.order("allow write topic out");
    kafka.create_topic("out", 1, &["max.message.bytes=4096"]);
    conforms(Kafka(kafka));
}

/// Each row is retained under a topic of its own.
struct Mqtt(Service);

impl Mqtt {
    fn allow(&self, right: &str) {
        std::fs::write(self.0.folder.join("acl"), format!("topic {right} out/#\n")).unwrap();
    }
}

impl Destination for Mqtt {
    fn sink(&self, _: &Path) -> String {
        format!("mqtt: {{ url: 'mqtt://{}', topic: 'out/{{id}}/{{n}}', retain: true }}", self.0.address)
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        let mut reader = Command::new("mosquitto_sub");
        reader.args(["-p", &self.0.port.to_string()]).args("-h 127.0.0.1 -t out/# -W 1".split(' '));
        Outcome::of(&mut reader).stdout.lines().map(number_in).collect()
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        switch(&self.0, is_reachable)
    }

    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        self.allow(if is_permitted { "readwrite" } else { "read" });
        self.0.restart();
        true
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        Some((Value::Null, "its topic lacks a level".into()))
    }
}

#[test]
fn mqtt() {
    let mqtt = Mqtt(Service::stopped("mosquitto", &["acl_file {folder}/acl"]));
    mqtt.allow("readwrite");
    mqtt.0.start_again();
    conforms(mqtt);
}

/// With the rows that have been taken from its queue.
struct RabbitMq(Service, Vec<i64>);

impl Destination for RabbitMq {
    fn sink(&self, _: &Path) -> String {
        let Service { address, username, password, .. } = &self.0;
        format!(
            "amqp: {{ url: 'amqp://{address}', queue: out, username: {username}, password: {} }}",
            json!(password)
        )
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        let mut get = Command::new("amqp-get");
        get.args(["--url", &format!("amqp://{}", self.0.address), "-q", "out"]);
        let rows = std::iter::repeat_with(|| Outcome::of(&mut get)).take_while(|got| got.code == Some(0));
        self.1.extend(rows.map(|got| number_in(&got.stdout)));
        self.1.clone()
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        self.0.order(if is_reachable { "ctl start_app" } else { "ctl stop_app" });
        true
    }

    /// A channel remembers its rights, so the connections are closed too.
    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        let user = &self.0.username;
        self.0.order(&format!("ctl set_permissions {user} .* {} .*", if is_permitted { ".*" } else { "^$" }));
        if !is_permitted {
            self.0.order(&format!("ctl close_all_user_connections {user} revoked"));
        }
        true
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        too_long()
    }
}

#[test]
fn rabbitmq() {
    conforms(RabbitMq(Service::start("rabbitmq", &["max_message_size = 4096"]), Vec::new()));
}
