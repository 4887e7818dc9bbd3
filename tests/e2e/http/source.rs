use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;

use super::{PASSWORD, listening, make_certificate, serve};
use crate::harness::{Outcome, column};

const NUMBERS: &str = "fields: { n: int }";

/// What curl prints: the answer's head, and its body.
fn curl(url: &str, arguments: &[&str]) -> Outcome {
    Outcome::of(Command::new("curl").args(["-sSi", "--noproxy", "*", "-m", "60", url]).args(arguments))
}

fn connect(url: &str) -> TcpStream {
    TcpStream::connect(url.split_once("://").unwrap().1).unwrap()
}

fn rest_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_request_gives_a_row_with_its_path_and_headers_but_no_credentials() {
    let from = |name, place| format!("{name}: {{ type: text, from: '{place}' }}");
    let fields = [
        ("room", "$topic[1]"),
        ("unit", "$header[X-Unit]"),
        ("a", "$header[authorization]"),
        ("c", "$header[cookie]"),
    ];
    let fields = fields.map(|(name, place)| from(name, place)).join(", ");
    let folder = listening("listen: 0", &format!("fields: {{ t: float, {fields} }}"));
    let (mut run, url) = serve(&folder, &[]);
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let arguments = ["-d", r#"{"t": 21.5}"#, "-H", "x-unit: C", "-u", "ada:x", "-b", "session=1"];
    curl(&format!("{url}/rooms/K%C3%BCche%2F2?x=1"), &arguments).printed("202 Accepted");
    assert_eq!(run.row(), json!({ "t": 21.5, "room": "Küche%2F2", "unit": "C", "a": null, "c": null }));
    run.stop().succeeded();
}

#[test]
fn a_body_may_hold_several_rows() {
    let json =
        ["[{\"n\":1},\n{\"n\":2}]", "{\"n\":3}\r\n{\"n\":\n{\"n\":4}\n", "{\n\"n\":5\n}", "[\n{\"n\":6}\n]"];
    for (format, bodies) in [("json", &json[..]), ("csv", &["1\n2\n3", "n\n4\n5\n6\n"])] {
        let folder = listening("listen: '127.0.0.1:0'", &format!("format: {format}, {NUMBERS}"));
        let (run, url) = serve(&folder, &[]);
        for body in bodies {
            curl(&url, &["-X", "PUT", "--data-binary", body]).printed("202 Accepted");
        }
        assert_eq!(column(&run.stop().said("1 rejected").json_lines(), "n"), json!([1, 2, 3, 4, 5, 6]));
    }
}

#[test]
fn what_is_not_taken_is_told_why() {
    let folder = listening("listen: 0, path: /in/, token: '${env.PW}'", NUMBERS);
    folder.write("large", vec![b' '; (16 << 20) + 1]);
    let (run, url) = serve(&folder, &[]);
    let (token, large) =
        (format!("Authorization: bearer {PASSWORD}"), format!("@{}", folder.path("large").display()));
    let send =
        |path, arguments: &[&str]| curl(&format!("{url}{path}"), &[&["-H", &token], arguments].concat());
    curl(&format!("{url}/in"), &["-d", "1"]).printed("401").printed("www-authenticate: Bearer");
    curl(&format!("{url}/in"), &["-d", "1", "-H", &format!("{token}x")]).printed("401");
    send("/inn", &["-d", "2"]).printed("404");
    send("/in", &[]).printed("405").printed("allow: POST, PUT");
    send("/in", &["-d", "3", "-H", "Content-Encoding: gzip"]).printed("415");
    send("/in", &["--data-binary", &large, "-H", "Transfer-Encoding: chunked"]).printed("413");

    // This client reads only once it has sent all.
    let mut eager = connect(&url);
    write!(eager, "POST /in HTTP/1.1\r\n{token}\r\ncontent-length: 999999999\r\n\r\n{}", " ".repeat(1 << 20))
        .unwrap();
    assert!(rest_of(eager).starts_with("HTTP/1.1 413"));

    send("/in", &["-d", "4"]).printed("202");
    send("/in/deeper", &["-d", "5"]).printed("202");
    assert_eq!(column(&run.stop().json_lines(), "n"), json!([4, 5]));
}

#[test]
fn a_stalled_handshake_holds_up_nobody_and_is_ended() {
    let http = "listen: 0, username: ada, password: '${env.PW}', tls: { certificate: s.pem, key: s.key }";
    let folder = listening(http, NUMBERS);
    make_certificate(&folder, "s");
    let (mut run, url) = serve(&folder, &[]);
    let stalled = connect(&url);
    let ca = folder.path("s.pem").display().to_string();
    curl(&url, &["-d", "1", "--cacert", &ca, "-u", "ada:wrong"]).printed("401");
    curl(&url, &["-d", "2", "--cacert", &ca, "-u", &format!("ada:{PASSWORD}")]).printed("202");
    assert_eq!(run.row()["n"], 2);
    stalled.set_nonblocking(true).unwrap();
    assert!(stalled.peek(&mut [0]).is_err(), "the others had to wait for its end");
    stalled.set_nonblocking(false).unwrap();
    assert_eq!(rest_of(stalled), "");
}

#[test]
fn a_stop_turns_away_a_request_that_is_under_way() {
    let folder = listening("listen: 0", NUMBERS);
    let (run, url) = serve(&folder, &[]);
    let mut slow = connect(&url);
    write!(slow, "POST / HTTP/1.1\r\ncontent-length: 5\r\nexpect: 100-continue\r\n\r\n").unwrap();
    slow.peek(&mut [0]).unwrap();
    run.signal("TERM");
    let answer = rest_of(slow);
    assert!(answer.contains("503") && answer.contains("retry-after: 1"), "{answer}");
    assert_eq!(run.wait().succeeded().stdout, "");
}

#[test]
fn with_no_room_senders_are_turned_away_and_all_that_was_accepted_arrives() {
    let folder = listening("listen: 0", "fields: { n: int, text: text }");
    let (run, url) = serve(&folder, &["--no-state"]);
    // Nobody reads the output.
    let is_accepted = |n: &u64| {
        let (mut stream, body) = (connect(&url), json!({ "n": n, "text": "x".repeat(100_000) }).to_string());
        let head = format!("POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.write_all((head + &body).as_bytes()).unwrap();
        let answer = rest_of(stream);
        assert!(answer.starts_with("HTTP/1.1 202") || answer.contains("retry-after"), "{answer}");
        answer.starts_with("HTTP/1.1 202")
    };
    let accepted: Vec<u64> = (0..3000).take_while(is_accepted).collect();
    assert!((1..3000).contains(&accepted.len()));
    assert_eq!(column(&run.stop().json_lines()[..accepted.len()], "n"), json!(accepted));
}

#[test]
fn an_address_in_use_fails_the_run() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let run = listening(&format!("listen: {}", address.port()), NUMBERS).run(&[]);
    run.exited_with(1).said(&format!("cannot listen on {address}")).said("in use");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (http, complaint) in [
        ("listen: 'http://localhost'", "neither a port"),
        ("listen: 70000", "listen"),
        ("listen: 0, path: '/in/*'", "no query or wildcard"),
        ("listen: 0, username: ada", "either a `username` with a `password`"),
        ("listen: 0, token: ''", "`token` is empty"),
        ("listen: 0, tls: { certificate: a.pem, key: b.key }", "not the key of `certificate`"),
        ("listen: 0, url: x", "has no"),
    ] {
        let folder = listening(http, NUMBERS);
        ["a", "b"].iter().for_each(|name| make_certificate(&folder, name));
        folder.check(&[]).exited_with(2).said(complaint);
    }
    let open = listening("listen: '0.0.0.0:8080'", NUMBERS).check(&[]);
    open.succeeded().printed("requests to http://0.0.0.0:8080").said("anybody who can reach");
}
