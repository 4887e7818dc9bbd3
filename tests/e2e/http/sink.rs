use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::server::{Server, answer};
use super::{PASSWORD, listening, make_certificate, serve, start};
use crate::harness::{Folder, Outcome, column};

/// Sends a row for each id, and prints the sink's `stream`. `rest` stands beside `http`.
fn calling(http: &str, rest: &str, stream: &str, ids: &[&str]) -> Folder {
    let folder = Folder::with_topology(&format!(
        "sources: {{ in: {{ file: rows.jsonl, fields: {{ id: text }} }} }}\n\
         sinks:\n  hook: {{ from: in, http: {{ {http} }}, {rest} }}\n  \
         out: {{ from: hook.{stream}, file: '-', format: json }}"
    ));
    folder.write("rows.jsonl", ids.iter().map(|id| format!("{}\n", json!({ "id": id }))).collect::<String>());
    folder
}

#[track_caller]
fn assert_reasons(refused: &[Value], reasons: &[&str]) {
    assert_eq!(refused.len(), reasons.len(), "{refused:?}");
    for (row, reason) in refused.iter().zip(reasons) {
        assert!(row["error"].as_str().unwrap().contains(reason), "no `{reason}` in {row}");
    }
}

#[test]
fn a_template_gives_the_body_and_fields_fill_the_url_and_headers() {
    let server = Server::start(|_, _| answer("200 OK", ""));
    let http = format!(
        "url: '{}/a/{{id}}?of={{id}}', method: put, headers: {{ X-Id: 'is {{id}}' }}, username: ada, password: pw",
        server.url
    );
    let ids = ["\"ü\"", "../x?y=1&z#", "..", ".", "a\r\nX-Evil: 1", "", "1.5"];
    let folder = calling(&http, r#"format: { template: '{"text": "{id} is hot"}' }"#, "errors", &ids);
    // A proxy is not for this machine's own addresses.
    let proxy = Server::start(|_, _| answer("400 Bad Request", ""));
    let run = Outcome::of(
        folder
            .command(&["run", "topology.yaml"])
            .env("http_proxy", &proxy.url)
            .env("no_proxy", "")
            .env("NO_PROXY", ""),
    );
    assert_reasons(
        &run.succeeded().json_lines(),
        &["leads elsewhere", "leads elsewhere", "line break", "`id` is empty"],
    );
    let escaped = ["%22%C3%BC%22", "..%2Fx%3Fy%3D1%26z%23", "1.5"];
    assert_eq!(server.paths(), escaped.map(|id| format!("/a/{id}?of={id}")));
    let first = &server.requests()[0];
    assert!(first.head.starts_with("PUT "));
    assert_eq!(first.body, r#"{"text": "\"ü\" is hot"}"#);
    let headers = ["content-type", "x-id", "authorization"].map(|name| first.header(name).unwrap());
    assert_eq!(headers, ["application/json", "is \"ü\"", "Basic YWRhOnB3"]);
}

#[test]
fn an_outage_is_waited_out_in_order() {
    let server = Server::start(|_, before| match before {
        0 => answer("429 Too Many Requests\r\nretry-after: 1", ""),
        1 => String::new(),
        2 => answer("503 Service Unavailable", ""),
        _ => answer("204 No Content", ""),
    });
    let folder = calling(&format!("url: '{}/{{id}}', attempts: 1", server.url), "", "errors", &["a", "b"]);
    assert_eq!(folder.run(&[]).succeeded().said("keeps trying: the server answered 429").stdout, "");
    assert_eq!(server.paths(), ["/a", "/a", "/a", "/a", "/b"]);
    let requests = server.requests();
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
}

#[test]
fn what_the_server_will_never_take_is_refused_without_the_secret() {
    let server = Server::start(|request, _| match request.path().rsplit('/').next().unwrap() {
        "missing" => answer("404 Not Found", &format!("Cannot POST {}", request.path())),
        "moved" => answer("307 Temporary Redirect\r\nlocation: /good", ""),
        "broken" => answer("500 Internal Server Error", "oops"),
        "denied" => answer("403 Forbidden", ""),
        "rude" => String::new(),
        "slow" => loop {
            std::thread::park();
        },
        _ => answer("200 OK", ""),
    });
    let http = format!("url: '{}/T0P-SECRET/{{id}}', attempts: 2, timeout: 1s", server.url);
    let folder = calling(
        &http,
        "",
        "errors",
        &["missing", "good", "moved", "broken", "denied", "rude", "slow", "fine"],
    );
    let run = folder.run(&["--verbose"]).succeeded();
    let reasons = [
        "404 Not Found: Cannot POST ***missing",
        "redirects are not followed",
        "attempts, the server answered 500 Internal Server Error: oops",
        "403",
        "attempts, connection closed",
        "attempts, no answer came within 1s",
    ];
    assert_reasons(&run.json_lines(), &reasons);
    let count = |end| server.paths().iter().filter(|path| path.ends_with(end)).count();
    assert_eq!(["good", "fine"].map(count), [1, 1]);
    let checked = folder.check(&[]).succeeded().printed(&format!("POST to {}, as JSON", server.url));
    assert!(![run.stdout, run.stderr, checked.stdout].concat().contains("SECRET"));
}

#[test]
fn an_answer_that_every_row_gets_is_an_outage() {
    let ids: Vec<String> = (0..100).map(|id| id.to_string()).collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let cases = ["401", "403", "404", "500", "522"].into_iter().flat_map(|it| [(it, ""), (it, "/{id}")]);
    let runs = Vec::from_iter(cases.map(|(status, path)| {
        // After its first request, it is down until later rows have been tried in vain too.
        let taken = Arc::new(Mutex::new(Vec::new()));
        let (known, failures) = (taken.clone(), Mutex::new(Vec::new()));
        let server = Server::start(move |request, before| {
            let (id, mut failures) = (
                serde_json::from_str::<Value>(&request.body).unwrap()["id"].take(),
                failures.lock().unwrap(),
            );
            let has_lasted = failures.iter().any(|it| *it != "1")
                || (status == "522" || (status, path) == ("401", "")) && failures.len() > 4;
            if before > 0 && !(has_lasted && id == "1") && known.lock().unwrap().len() < 2 {
                failures.push(id);
                return answer(&format!("{status} No"), "");
            }
            known.lock().unwrap().push(id);
            answer("200 OK", "")
        });
        let http = format!("url: '{}{path}', timeout: 1s, attempts: 2", server.url);
        let folder = calling(&http, "", "errors", &ids);
        (folder.start(&[]), folder, status, taken)
    }));
    for (run, _folder, status, taken) in runs {
        let outcome = run.wait().succeeded().said(&format!("keeps trying: the server answered {status}"));
        assert_eq!(outcome.stdout, "");
        assert_eq!(*taken.lock().unwrap(), ids, "{status}");
    }
}

#[test]
fn a_row_that_breaks_the_server_is_told_by_a_later_one_that_does_not() {
    let server = Server::start(|request, _| {
        answer(if request.body.contains("bad") { "500 Oops" } else { "200 OK" }, "")
    });
    let http = format!("url: '{}', timeout: 1s, attempts: 1", server.url);
    let ids = [&["a"][..], &["bad"; 40], &["b", "c", "bad"]].concat();
    let replies = calling(&http, "", "replies", &ids).run(&[]).succeeded().json_lines();
    assert_eq!(column(&replies, "id"), json!(["a", "b", "c"]));
    assert_eq!(server.requests().iter().filter(|request| !request.body.contains("bad")).count(), 3);
}

#[test]
fn where_no_row_can_tell_the_run_fails_unless_only_a_few_urls_are_missing() {
    let server = Server::start(|request, _| match request.body.as_str() {
        body if body.contains("good") => answer("200 OK", ""),
        body if body.contains("expired") => answer("400 Bad Request", ""),
        _ => answer("404 Not Found", ""),
    });
    let start = |path: &str, ids: &[&str]| {
        let folder = calling(&format!("url: '{}{path}', timeout: 500ms", server.url), "", "errors", ids);
        (folder.start(&[]), folder)
    };
    let expired = [&["good"][..], &["expired"; 150]].concat();
    let runs = [
        start("/{id}", &["good", "x", "y"]),
        start("", &["good", "x"]),
        start("/{id}", &["x"]),
        start("", &expired),
    ];
    let [missing, unclear, mistyped, expired] = runs.map(|(run, _folder)| run.wait());
    assert_eq!(column(&missing.succeeded().json_lines(), "id"), json!(["x", "y"]));
    for outcome in [unclear, mistyped] {
        assert_eq!(outcome.exited_with(1).said("cannot use").stdout, "");
    }
    assert!(expired.exited_with(1).said("keeps trying: the server answered 400").json_lines().len() <= 100);
}

#[test]
fn a_lookup_that_finds_nothing_waits_for_no_later_row() {
    let server =
        Server::start(|request, _| answer(if request.path() == "/known" { "200 OK" } else { "404 No" }, ""));
    let folder = Folder::with_topology(&format!(
        "sources: {{ in: {{ file: '-', format: json, fields: {{ id: text }} }} }}\n\
         sinks: {{ hook: {{ from: in, http: {{ url: '{}/{{id}}', method: GET }} }}, out: {{ from: hook.errors, file: '-', format: json }} }}",
        server.url
    ));
    let mut run = folder.start(&[]);
    run.send("{\"id\": \"known\"}\n{\"id\": \"other\"}\n");
    assert_eq!(run.row()["id"], "other");
    assert!(!run.finish().succeeded().stderr.contains("cannot reach"));
}

#[test]
fn replies_follow_their_rows_though_requests_overlap() {
    let all_three = Barrier::new(3);
    let server = Server::start(move |request, _| {
        all_three.wait();
        match request.path() {
            "/bad" => answer("400 Bad Request", ""),
            "/large" => answer("200 OK", &"x".repeat(3 << 20)),
            _ => answer("201 Created", &request.body),
        }
    });
    let http = format!("url: '{}/{{id}}', concurrency: 3", server.url);
    let rows = calling(&http, "", "replies", &["a", "bad", "large"]).run(&[]).succeeded().json_lines();
    assert_eq!(rows[0], json!({ "id": "a", "status": 201, "reply": r#"{"id":"a"}"# }));
    assert_eq!(column(&rows, "id"), json!(["a", "large"]));
    assert_eq!(rows[1]["reply"].as_str().unwrap().len(), 1 << 20);
}

#[test]
fn typed_replies_are_null_where_they_cannot_be_read() {
    let server = Server::start(|request, _| match request.path() {
        "/a" => answer("200 OK\r\nx-job: 7", r#"{"result": {"score": 0.5}}"#),
        "/b" => answer("200 OK", "<html>"),
        "/c" => answer("200 OK", r#"[{"result": {"score": 1}}, {"result": {"score": 2}}]"#),
        _ => answer("204 No Content", ""),
    });
    let fields = "score: { type: float, from: result.score }, job: { type: int, from: '$header[x-job]' }";
    let http = format!("url: '{}/{{id}}', method: GET, reply: {{ fields: {{ {fields} }} }}", server.url);
    let rows = calling(&http, "", "replies", &["a", "b", "c", "d"]).run(&[]).succeeded().json_lines();
    assert_eq!(rows[0], json!({ "id": "a", "score": 0.5, "job": 7 }));
    assert_eq!(column(&rows, "score"), json!([0.5, null, 1.0, null]));
    assert_eq!(server.requests()[0].body, "");
}

#[test]
fn tls_and_credentials_are_checked_and_a_restart_is_outlasted() {
    let credentials = "username: ada, password: '${env.PW}'";
    let http = format!("listen: '${{port}}', {credentials}, tls: {{ certificate: s.pem, key: s.key }}");
    let receiver = listening(&http, "fields: { id: text }");
    make_certificate(&receiver, "s");
    let (server, url) = serve(&receiver, &["--set", "port=0"]);
    let distrusting = calling(&format!("url: '{url}', {credentials}"), "", "errors", &["a"]);
    let ca = receiver.path("s.pem");
    let trusting = calling(
        &format!("url: '{url}', {credentials}, tls: {{ ca: '{}' }}", ca.display()),
        "",
        "errors",
        &["b"],
    );
    for (folder, password, complaint) in
        [(&distrusting, PASSWORD, "certificate is not trusted"), (&trusting, "not-the-one", "401")]
    {
        let said = start(folder, password, &["--verbose"]).wait().exited_with(1).said(complaint).stderr;
        assert!(!said.contains(password), "{said}");
    }
    assert_eq!(server.stop().stdout, "");

    let mut sender = start(&trusting, PASSWORD, &[]);
    sender.await_said("cannot reach");
    let (mut server, _) = serve(&receiver, &["--set", &format!("port={}", url.rsplit(':').next().unwrap())]);
    assert_eq!(server.row(), json!({ "id": "b" }));
    sender.wait().succeeded();
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (http, rest, complaint) in [
        ("url: 'http://{id}.localhost/'", "", "cannot choose the scheme, the host or the port"),
        ("url: 'http://localhost:{id}'", "", "cannot choose"),
        ("url: 'http://localhost{id}'", "", "cannot choose"),
        ("url: '{id}'", "", "cannot choose"),
        ("url: 'localhost/x'", "", "has no scheme"),
        ("url: 'ftp://localhost/x'", "", "must begin with"),
        ("url: 'http://localhost/%{id}'", "", "hexadecimal"),
        ("url: 'http://localhost/{idd}'", "", "Did you mean `id`?"),
        ("url: 'http://localhost', method: FETCH", "", "no method"),
        ("url: 'http://localhost', method: GET", "format: csv", "has no body"),
        ("url: 'http://localhost', headers: { 'a b': c }", "", "no name for a header"),
        ("url: 'http://localhost', headers: { a: \"b\\nc\" }", "", "line break"),
        ("url: 'http://a:b@localhost', headers: { Authorization: c }", "", "Keep one of the two"),
        ("url: 'http://localhost', timeout: 0s", "", "longer than 0"),
        ("url: 'http://localhost', concurrency: 0", "", "concurrency"),
        ("url: 'http://localhost', reply: { fields: { id: int } }", "", "have a field `id` already"),
        ("url: 'http://localhost', header: {}", "", "Did you mean `headers`?"),
    ] {
        calling(http, rest, "errors", &["a"]).check(&[]).exited_with(2).said(complaint);
    }
}
