//! Passwords, tokens, cookies and TLS.

use std::fs;

use serde_json::json;

use crate::harness::{Folder, Live, PASSWORD, Server, Service, request};

#[test]
fn the_first_admin_comes_from_a_link_that_works_once() {
    let folder = Folder::new();
    let mut live = Live::start(folder.command(&["serve", "--data=data", "--listen=0"]));
    let said = live.await_said("/setup#");
    let link = said.rsplit(' ').next().unwrap();
    let url = link.split("/setup").next().unwrap();
    assert!(url.starts_with("http://127.0.0.1:"));

    folder.contextor_given("admin", &["login", url, "-u", "admin"]).exited_with(1).said("is wrong");
    folder.contextor_given(PASSWORD, &["login", &format!("{link}0")]).exited_with(1).said("link is wrong");
    folder.contextor_given("short", &["login", link]).exited_with(2).said("from 8 to");
    folder.contextor_given(PASSWORD, &["login", link]).succeeded();
    folder.contextor_given(PASSWORD, &["login", link, "-u", "second"]).exited_with(1).said("has been used");
    folder.contextor(&["user", "me"]).succeeded().printed("admin");

    folder
        .contextor(&["serve", "--data=data", "--listen=0"])
        .exited_with(1)
        .said("another server is using it");
    folder.contextor(&["serve", "--data=.", "--listen=0"]).exited_with(1).said("a new or an empty folder");
    folder.contextor(&["logout"]).succeeded();
    folder.contextor_given(PASSWORD, &["login", url, "-u", "admin"]).succeeded();
    assert_eq!(folder.contextor(&["token", "list"]).succeeded().stdout.lines().count(), 2);
    live.stop().succeeded();
    folder.contextor(&["list"]).exited_with(1).said("cannot reach a server");
}

#[test]
fn a_cookie_changes_nothing_without_its_csrf_token() {
    let server = Server::start(&[]);
    let credentials = json!({ "name": "admin", "password": PASSWORD });
    request(
        server.port,
        "POST /api/session",
        &["Content-Type: text/plain"],
        credentials.to_string().as_bytes(),
    )
    .refused(415, "application/json");
    let answer = server.unsigned("POST /api/session", credentials);
    let cookie = answer.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    assert!(cookie.contains("; httponly") && cookie.contains("; samesite=strict"), "{cookie}");

    let cookie = format!("Cookie: other=1; {}", cookie.split(';').next().unwrap());
    let csrf = format!("X-CSRF-Token: {}", answer.json()["csrf_token"].as_str().unwrap());
    let with = |line, headers: &[&str]| request(server.port, line, headers, br#"{"label": "a"}"#);
    assert_eq!(with("GET /api/session", &[&cookie]).json()["csrf_token"], answer.json()["csrf_token"]);
    with("POST /api/tokens", &[&cookie]).refused(403, "X-CSRF-Token");
    with("POST /api/tokens", &[&cookie, "X-CSRF-Token: 00"]).refused(403, "X-CSRF-Token");
    with("POST /api/tokens", &[&cookie, &csrf]).done();
    with("DELETE /api/session", &[&cookie, &csrf]).done();
    with("GET /api/session", &[&cookie]).refused(401, "session");
}

#[test]
fn passwords_and_tokens_are_stored_hashed_and_can_be_revoked() {
    let server = Server::start(&[]);
    let (admin, mut ada) = (server.admin(), server.user("ada", "viewer"));
    let first = ada.clone();
    ada.token = ada.contextor("token create dashboard").succeeded().stdout.trim().into();
    let id = &ada.get("/api/tokens")[1]["id"];
    first.contextor(&format!("token revoke {id}")).succeeded();
    ada.contextor("list").exited_with(1).said("revoked");

    let change = |old: &str| {
        first.api("PUT /api/password", json!({ "old_password": old, "new_password": "another one" }))
    };
    change("a guess").refused(403, "old password is wrong");
    change(PASSWORD).done();
    server
        .unsigned("POST /api/session", json!({ "name": "ada", "password": PASSWORD }))
        .refused(401, "wrong");
    admin.api("PATCH /api/users/ada", json!({ "password": PASSWORD })).done();
    first.contextor("list").exited_with(1).said("revoked");

    let (last, log) = (server.login("ada"), server.stop().stderr);
    let files = ["", "-wal"].map(|suffix| {
        fs::read(server.folder.path(&format!("data/contextor.db{suffix}"))).unwrap_or_default()
    });
    let stored = String::from_utf8_lossy(&files.concat()).into_owned() + &log;
    assert!(stored.contains("$argon2id$v=19$m=19456,t=2"));
    assert!([PASSWORD, &last.token[4..], &admin.token[4..]].iter().all(|secret| !stored.contains(secret)));
}

#[test]
fn guessing_is_throttled_and_others_still_sign_in() {
    let server = Server::start(&[]);
    server.user("ada", "viewer");
    let guess = || server.unsigned("POST /api/session", json!({ "name": "admin", "password": "a guess" }));
    let statuses: Vec<u16> = (0..8).map(|_| guess().status).collect();
    assert!(statuses[..5] == [401; 5] && statuses.contains(&429), "{statuses:?}");
    server.login("ada");
}

#[test]
fn sign_up_is_closed_until_an_admin_opens_it_and_an_admin_always_remains() {
    let server = Server::start(&[]);
    let (admin, url) = (server.admin(), format!("127.0.0.1:{}", server.port));
    let sign_up = |name| server.folder.contextor_given(PASSWORD, &["login", &url, "--sign-up", "-u", name]);
    sign_up("ada").exited_with(1).said("sign-up is closed");
    admin.api("PUT /api/sign-up", json!({ "role": "admin" })).refused(422, "viewer or an editor");
    admin.contextor("user sign-up viewer").succeeded();
    for name in ["me", "Ada", "../ada", ""] {
        sign_up(name).exited_with(2);
    }
    sign_up("admin").exited_with(1).said("already");
    sign_up("ada").succeeded();
    server.folder.contextor(&["user", "me"]).printed("ada   viewer");

    admin.contextor("user set admin --role editor").exited_with(1).said("without an admin");
    admin.contextor("user remove admin").exited_with(1).said("without an admin");
    admin.contextor("user remove ada").succeeded();
    server.folder.contextor(&["list"]).exited_with(1).said("revoked");
}

#[test]
fn it_serves_https_and_a_client_must_trust_it() {
    // Only for its certificates.
    let broker = Service::shared("mosquitto");
    let (folder, own) = (Folder::new(), |name| broker.folder.join(name).display().to_string());
    let files = ["--tls-certificate", &own("server.pem"), "--tls-key", &own("server.key")];
    let mut command = folder.command(&[&["serve", "--data=data", "--listen=0"], &files[..]].concat());
    command.env("CONTEXTOR_ADMIN_PASSWORD", PASSWORD);
    let mut live = Live::start(command);
    let said = live.await_said("Listening on https://");
    let url = said.rsplit(' ').next().unwrap();
    folder.contextor_given(PASSWORD, &["login", url, "-u", "admin"]).exited_with(1).said("certificate");
    folder.contextor_given(PASSWORD, &["login", url, "-u", "admin", "--ca", &broker.ca]).succeeded();
    folder.contextor(&["list"]).succeeded();
}
