//! TLS and credentials.

use super::*;

/// `settings` go inside `mqtt`, beside the user and a password from the environment.
fn secure(settings: &str) -> String {
    let Service { secure_port, username, .. } = shared();
    format!(
        "mqtt: {{ url: 'mqtts://localhost:{secure_port}', username: {username}, password: '${{env.PW}}', {settings} }}"
    )
}

fn trusting(settings: &str) -> String {
    secure(&format!("tls: {{ ca: '{}' }}, {settings}", shared().ca))
}

fn as_source(mqtt: &str) -> String {
    format!("sources:\n  a: {{ {mqtt}, fields: {{ n: int }} }}\nsinks:\n  b: {{ from: a, file: '-' }}")
}

fn as_sink(mqtt: &str) -> String {
    format!("sources:\n  a: {{ simulate: {{ rows: 1 }} }}\nsinks:\n  b: {{ from: a, {mqtt} }}")
}

fn with_password(folder: &Folder, verb: &str, password: &str) -> Command {
    let mut command = folder.command(&[verb, "topology.yaml"]);
    command.env("PW", password);
    command
}

#[track_caller]
fn assert_hides(outcome: &Outcome, secret: &str) {
    assert!(!outcome.stdout.contains(secret) && !outcome.stderr.contains(secret), "{outcome:?}");
}

/// Field case 21
#[test]
fn an_awkward_password_arrives_and_is_never_shown() {
    let password = &shared().password;
    for version in VERSIONS {
        let folder = Folder::with_topology(&format!(
            "# ${{unset}}\nsources:\n  a: {{ {}, fields: {{ n: int }} }}\nsinks:\n  b: {{ from: a, {} }}",
            trusting(&format!("topic: secure/{version}/in, version: {version}")),
            trusting(&format!("topic: secure/{version}/out, version: {version}")),
        ));
        assert_hides(&Outcome::of(&mut with_password(&folder, "check", password)).succeeded(), password);
        let inbox = Inbox::new(shared(), &format!("secure/{version}/out"));
        let mut run = Live::start(with_password(&folder, "run", password));
        run.await_said("is subscribed at mqtts://");
        mosquitto_pub(shared().port, &format!("-t secure/{version}/in -q 1 -l"), &numbered(0..1000));
        let expected: Vec<_> =
            numbered(0..1000).lines().map(|it| format!("secure/{version}/out {it}")).collect();
        assert_eq!(inbox.take(1000), expected);
        assert_hides(&run.stop(), password);
    }
}

#[test]
fn a_wrong_password_fails_the_run() {
    for version in VERSIONS {
        let mqtt = trusting(&format!("topic: a, version: {version}"));
        for topology in [as_source(&mqtt), as_sink(&mqtt)] {
            let outcome =
                Outcome::of(&mut with_password(&Folder::with_topology(&topology), "run", "mistyped"));
            assert_hides(&outcome.exited_with(1).said("check `username` and `password`"), "mistyped");
        }
    }
}

#[test]
fn an_untrusted_certificate_fails_the_run() {
    let password = &shared().password;
    for topology in [as_source(&secure("topic: a")), as_sink(&secure("topic: a"))] {
        let outcome = Outcome::of(&mut with_password(&Folder::with_topology(&topology), "run", password));
        assert_hides(&outcome.exited_with(1).said("its certificate is not trusted"), password);
    }
}

#[test]
fn a_broker_may_ask_for_a_client_certificate() {
    let tls = ["cafile ca.pem", "certfile server.pem", "keyfile server.key", "require_certificate true"];
    let broker = Service::start("mosquitto", &tls);
    let Service { port, ca, certificate, key, .. } = &broker;
    let folder = |files: &str| {
        let mqtt =
            format!("mqtt: {{ url: 'mqtts://localhost:{port}', topic: a, tls: {{ ca: '{ca}', {files} }} }}");
        Folder::with_topology(&as_sink(&mqtt))
    };
    folder(&format!("certificate: '{certificate}', key: '{key}'")).run(&[]).succeeded().said("is connected");
    folder("").run(&[]).exited_with(1).said("wants a client certificate");
}

#[test]
fn a_denied_subscription_fails_the_run() {
    // Mosquitto's plain ACL file grants every subscription.
    let folders = std::fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let mut places = folders.chain(["/usr/lib".into()]).map(|it| it.join("mosquitto_dynamic_security.so"));
    let plugin = format!("plugin {}", places.find(|place| place.exists()).unwrap().display());
    let broker = Service::stopped("mosquitto", &[&plugin, "plugin_opt_config_file {folder}/rules.json"]);
    std::fs::write(broker.folder.join("rules.json"), r#"{ "defaultACLAccess": { "subscribe": false } }"#)
        .unwrap();
    broker.start_again();
    for version in VERSIONS {
        let folder = reader(&broker, &format!("topic: private/a, version: {version}"));
        folder.run(&[]).exited_with(1).said("the subscription to `private/a` was refused");
    }
}
