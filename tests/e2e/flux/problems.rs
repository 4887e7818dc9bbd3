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

#[track_caller]
fn refused(flux: &str, said: &str) -> Outcome {
    Folder::with_topology(flux).check(&[]).exited_with(2).said(said)
}

/// Each bolt reads the one before it, and the first reads `words`. They stand on the lines from 3 on.
fn chain(bolts: &[impl AsRef<str>]) -> String {
    let (mut flux, mut streams) = (format!("spouts: [{WORDS}]\nbolts:\n"), String::from("streams:\n"));
    let mut from = String::from("words");
    for (number, bolt) in bolts.iter().enumerate() {
        flux += &format!("  - {{ id: b{number}, {} }}\n", bolt.as_ref());
        streams += &format!("  - {{ from: {from}, to: b{number}, grouping: {{ type: GLOBAL }} }}\n");
        from = format!("b{number}");
    }
    format!("{flux}  - {LOG}\n{streams}  - {{ from: {from}, to: log, grouping: {{ type: ALL }} }}\n")
}

#[test]
fn a_windows_time_must_come_from_the_spout() {
    let window = "className: Aggregate, properties: [{ name: functions, value: [count] }], configMethods: \
                  [{ name: withTumblingWindow, args: [ref: ten] }, { name: withTimestampField, args: [count] }]";
    let behind = |first: &str, second: &str| {
        chain(&[first, second, window]).replace(WORDS, "{ id: words, className: MqttSpout, constructorArgs: [ref: m] }")
            + "mqttconfig: [{ id: m, brokerUrl: 'tcp://127.0.0.1:1', topic: t, regex: ',', fields: [count, n], classes: [Long, Long] }]
components:
  - { id: ten, className: Duration, factory: seconds, factoryArgs: [10] }
  - { id: fix, className: Compute, properties: [{ name: set, value: { count: n } }] }"
    };
    let (pass, drop) = ("className: Pass", "className: Select, properties: [{ name: drop, value: [count] }]");
    for (first, second, setter) in [
        ("className: Compute, properties: [{ name: set, value: { count: n } }]", pass, "b0"),
        (pass, "className: GenericBolt, constructorArgs: [ref: fix]", "b1"),
        (drop, "className: Select, properties: [{ name: rename, value: { n: count } }]", "b1"),
        (drop, "className: Count", "b1"),
    ] {
        let said = format!("topology.yaml:5: `b2` takes its time from `count`, which `{setter}` may set");
        refused(&behind(first, second), &said).said("A row gets its time at the spout");
    }
    let reads = "className: Compute, properties: [{ name: set, value: { copy: count } }]";
    Folder::with_topology(&behind(reads, pass)).check(&[]).succeeded();
}

#[test]
fn the_main_output_has_one_id() {
    let filter = "className: Filter, properties: [{ name: where, value: 'length(word) > 4' }], configMethods: [\
                  { name: declareStreamWithFields, args: [high, word] }, \
                  { name: declareStreamWithFields, args: [low, word] }]";
    let reading = |id: &str| {
        words_into(filter, "type: ALL").replace("SHUFFLE", &format!("SHUFFLE, streamId: {id}"))
            + "  - { from: it, to: log, grouping: { type: ALL, streamId: high } }"
    };
    for id in ["low", "default"] {
        refused(&reading(id), "topology.yaml:8: the plugin of `it` has no output `high`")
            .said("Its outputs are `default`, `errors`, `rest`");
    }
    for id in ["high", "rest"] {
        Folder::with_topology(&reading(id)).check(&[]).succeeded();
    }
}

#[test]
fn an_unknown_factory_is_refused() {
    let flux = words_into("className: Count", "type: ALL");
    for (id, line) in [("words", 1), ("it", 3), ("log", 4)] {
        let flux = flux.replace(&format!("id: {id},"), &format!("id: {id}, factory: make,"));
        refused(&flux, &format!("topology.yaml:{line}: the factory `make` of `{id}` has no counterpart"));
    }
    let generic = words_into("className: GenericBolt, constructorArgs: [ref: c]", "type: ALL");
    refused(
        &(generic + "components: [{ id: c, className: Count, factory: make }]"),
        "8: the factory `make` of `c`",
    );
    let custom = "type: CUSTOM, customClass: { className: storm.ShuffleGrouping, factory: make }";
    refused(&words_into("className: Pass", custom), "6: the factory `make`");
}

#[test]
fn a_list_is_no_text() {
    refused(&words_into("className: Pass", "type: ALL, streamId: [x]"), "6: `streamId` must be a text");
    refused(&words_into("className: Pass, factory: [x]", "type: ALL"), "3: `factory` must be a text");
    let late = "className: Pass, configMethods: [{ name: withLateTupleStream, args: [[x]] }]";
    refused(&words_into(late, "type: ALL"), "3: `withLateTupleStream` of `it` has no counterpart");
    let kafka = "className: storm.KafkaBolt, properties: [{ name: producerProperties, value: { security.protocol: [SSL] } }]";
    refused(&words_into(kafka, "type: ALL"), "3: `security.protocol` must be a text");
}

#[test]
fn fields_that_give_no_key_must_exist_too() {
    for class in ["LogInfoBolt", "TestWordCounter"] {
        let flux = words_into(&format!("className: storm.{class}"), "type: FIELDS, args: [wrod]");
        refused(&flux, "topology.yaml:6: `it` is grouped by field `wrod`, which `words` does not emit");
    }
}

#[test]
fn ids_that_differ_by_a_dot_stay_apart() {
    let flux = chain(&["className: Pass", "className: Count"]).replace("b0", "a.b").replace("b1", "a_b");
    let imported = import(&Folder::with_topology(&flux), &[]).succeeded().printed("a_b_2:").printed("a_b:");
    Folder::with_topology(&imported.stdout).check(&[]).succeeded();
}

#[test]
fn a_chain_that_needs_too_many_rounds_is_told_so() {
    let counter = "className: storm.TestWordCounter";
    Folder::with_topology(&chain(&[counter; 30])).check(&[]).succeeded();
    let outcome = refused(&chain(&[counter; 80]), "passes the limit of 32 rounds");
    assert_eq!(outcome.stderr.matches("error:").count(), 1, "{}", outcome.stderr);
}
