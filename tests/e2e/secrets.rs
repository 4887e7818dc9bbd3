//! No secret reaches a message, however it was given.

use crate::harness::Folder;

#[test]
fn secrets_in_the_lines_around_a_problem_are_masked() {
    let folder = Folder::new();
    for settings in [
        "{ url: 'mqtt://me:hunter2@localhost', topic: a, qos: 7 }",
        "{ url: 'mqtt://me:hunter2@localhost:port', topic: a }",
        "{ url: localhost, password: hunter2, topic: a, qos: 7 }",
        "{ url: localhost, password: \"x, hunter2\", topic: [a }",
        "\n      url: localhost\n      password: hunter2\n      topik: a",
        "\n      url: localhost\n      topic: a\n      password: '${word}'\n      qos: 7\nvars: { word: hunter2 }",
        "{ url: localhost, password: '${word}', topic: a, qos: '${word}' }\nvars: { word: hunter2 }",
    ] {
        let topology = format!(
            "sinks: {{ out: {{ from: a, file: '-' }} }}\nsources:\n  a:\n    fields: {{ x: int }}\n    mqtt: {settings}\n"
        );
        let outcome =
            folder.write("topology.yaml", topology).check(&[]).exited_with(2).said("topology.yaml:");
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
    folder.write(
        "topology.yaml",
        "sources: { a: { simulate: {} } }\nsinks:
  b: { from: a, http: { url: 'http://localhost/hunter2', headers: { X-Api-Key: hunter2 }, concurrency: 0 } }",
    );
    let outcome = folder.check(&[]).exited_with(2).said("X-Api-Key: ***");
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
}
