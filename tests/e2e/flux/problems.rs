use super::{LOG, WORDS, import, words_into};
use crate::harness::{Folder, Outcome};

#[test]
fn problems_point_at_the_flux_files_lines() {
    let declares = "className: Count, configMethods: [{ name: declareStreamWithFields, args: [default, [word, cuont]] }]";
    for (bolt, grouping, said) in [
        (
            "className: Count, properties: [{ name: az, value: n }]",
            "type: ALL",
            "3: `count` has no parameter `az`",
        ),
        ("className: Count", "type: FIELDS, args: [wrod]", "6: `it` is keyed by field `wrod`"),
        ("className: Count, parallelism: 2", "type: SHUFFLE", "6: `shuffle` would split the state"),
        ("className: Count", "type: SHUFLE", "6: there is no grouping `SHUFLE`"),
        ("className: Count", "type: ALL, streamId: other", "6: `it` reads `words.other`"),
        ("className: Count", "type: CUSTOM, customClass: { className: a.Mine }", "6: the grouping `a.Mine`"),
        ("className: Count, paralelism: 2", "type: ALL", "3: `it` has no setting `paralelism`"),
        (
            "className: Count, constructorArgs: [1]",
            "type: ALL",
            "3: the arguments of `it` have no counterpart",
        ),
        ("className: my.TestWordCounter", "type: ALL", "3: `it` is the Java class `my.TestWordCounter`"),
        ("className: GenericBolt", "type: ALL", "3: `it` needs exactly one algorithm"),
        ("className: GenericBolt, constructorArgs: [ref: x]", "type: ALL", "3: there is no component `x`"),
        ("className: Count, parallelism: ${tasks}", "type: GLOBAL", "3: the variable `tasks` is not set"),
        (
            "className: Count, parallelism: ${ENV-PATH}",
            "type: GLOBAL",
            "3: `${ENV-PATH}` reads the environment",
        ),
        ("className: Aggregate", "type: GLOBAL", "3: `aggregate` works on windows, but `it` has none"),
        (declares, "type: ALL", "3: `it` declares field `cuont`, but it emits `word`, `count`"),
    ] {
        let outcome = Folder::with_topology(&words_into(bolt, grouping)).check(&[]).exited_with(2);
        let outcome = outcome.said(&format!("error: topology.yaml:{said}"));
        assert_eq!(outcome.stderr.matches("error:").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn a_problem_in_an_included_file_is_shown_there() {
    let folder = Folder::with_topology(&format!(
        "includes: [{{ resource: true, file: /jar/more.yaml }}]\nspouts: [{WORDS}]"
    ));
    folder.check(&[]).exited_with(2).said("topology.yaml:1: there is no file `/jar/more.yaml`");
    let stream = "{ from: words, to: it, grouping: { type: FIELDS, args: [wrod] } }";
    folder.write("jar/more.yaml", format!("bolts: [{{ id: it, className: Count }}]\nstreams:\n  - {stream}"));
    folder.check(&[]).exited_with(2).said("more.yaml:3: `it` is keyed by field `wrod`").said(stream);
}

#[test]
fn a_shell_bolt_is_named_and_not_run_and_the_rest_converts() {
    let shell = "className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt, constructorArgs: [[touch, ran], [word]]";
    let folder = Folder::with_topology(&words_into(shell, "type: SHUFFLE"));
    folder.run(&[]).exited_with(2).said("topology.yaml:3: `it` is the shell command `touch ran`");
    let imported = import(&folder, &[]).exited_with(2).printed("simulate:").printed("format: json");
    let imported = imported.printed("# Not converted: `it` is the shell command `touch ran`");
    assert!(!folder.path("ran").exists());
    // The gap cannot be overlooked, and is all that is missing.
    Folder::with_topology(&imported.stdout).check(&[]).exited_with(2);
    Folder::with_topology(&imported.stdout.replace("# Not converted", "use: pass #")).check(&[]).succeeded();
}

#[test]
fn secrets_stay_variables() {
    let folder = Folder::with_topology(&format!(
        r#"mqttconfig:
  - {{ id: m, brokerUrl: "${{url}}", topic: t, username: "${{ENV-LOGIN}}", password: "${{p}}" }}
components:
  - id: builder
    className: org.apache.storm.kafka.spout.KafkaSpoutConfig$Builder
    constructorArgs: ["127.0.0.1:1", [t]]
    configMethods: [{{ name: setProp, args: [sasl.jaas.config, "${{line}}"] }}]
  - {{ id: k, className: org.apache.storm.kafka.spout.KafkaSpoutConfig, constructorArgs: [ref: builder] }}
spouts:
  - {{ id: a, className: MqttSpout, constructorArgs: [ref: m] }}
  - {{ id: b, className: org.apache.storm.kafka.spout.KafkaSpout, constructorArgs: [ref: k] }}
bolts: [{LOG}]
streams: [{{ from: a, to: log, grouping: {{ type: ALL }} }}, {{ from: b, to: log, grouping: {{ type: ALL }} }}]"#
    ));
    let filter =
        "url=tcp://127.0.0.1:1\np=hunter1\nline=Plain required username=\"ada\" password=\"hunter2\";\n";
    folder.write("site.properties", filter);
    let with_login =
        |arguments: &[&str]| Outcome::of(folder.command(arguments).env("LOGIN", "hunter3")).succeeded();
    let imported = with_login(&["import", "topology.yaml", "--filter", "site.properties", "--env-filter"]);
    assert!(!format!("{imported:?}").contains("hunter"), "{imported:?}");
    let imported = imported.printed("url: \"tcp://127.0.0.1:1\"").printed("${env.LOGIN}").printed("\"${p}\"");
    folder.write("native.yaml", imported.stdout);
    let login = ["--set", "kafka.username=ada", "--set", "kafka.password=hunter2"];
    with_login(&[&["check", "native.yaml", "--vars", "site.properties"], &login[..]].concat());
}

#[test]
fn a_password_in_a_jaas_line_is_not_shown() {
    let line = "config: { sasl.jaas.config: 'Plain required password=\"hunter2\";' }\n";
    let outcome = Folder::with_topology(&(words_into("className: Pass", "type: ALL") + line)).check(&[]);
    let outcome = outcome.succeeded().said("Plain required");
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
}

#[test]
fn a_native_topology_is_not_imported() {
    let folder =
        Folder::with_topology("sources: { a: { simulate: {} } }\nsinks: { b: { from: a, file: '-' } }");
    import(&folder, &[]).exited_with(2).said("is not a Flux file");
}

#[test]
fn a_file_past_the_limits_is_refused() {
    let streams = "  - { from: words, to: log, grouping: { type: ALL } }\n".repeat(2001);
    let folder = Folder::with_topology(&format!("spouts: [{WORDS}]\nbolts: [{LOG}]\nstreams:\n{streams}"));
    folder.check(&[]).exited_with(2).said("passes the limit of 2000");
    let includes = ["{ file: topology.yaml }"; 33].join(", ");
    folder
        .write("topology.yaml", format!("includes: [{includes}]"))
        .check(&[])
        .exited_with(2)
        .said("limit of 32");
}
