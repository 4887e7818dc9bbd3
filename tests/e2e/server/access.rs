//! Who may use which route. Every route of the OpenAPI document is walked, so a new one cannot be left out.

use serde_json::{Value, json};

use crate::harness::{Answer, Client, Server, assert_golden, repository, request};

/// Whoever adds to these must do so here too.
const PUBLIC: [&str; 11] = [
    "GET /",
    "GET /assets/{file}",
    "GET /api/openapi.json",
    "GET /api/sign-up",
    "GET /healthz",
    "GET /readyz",
    "GET /setup",
    "POST /api/login",
    "POST /api/session",
    "POST /api/setup",
    "POST /api/sign-up",
];
const OF_ADMINS: [&str; 7] = [
    "GET /api/users",
    "POST /api/users",
    "PATCH /api/users/{user}",
    "DELETE /api/users/{user}",
    "PUT /api/sign-up",
    "POST /api/endpoints",
    "DELETE /api/endpoints",
];
const CHANGES_OF_VIEWERS: [&str; 4] =
    ["DELETE /api/session", "PUT /api/password", "POST /api/tokens", "DELETE /api/tokens/{id}"];

/// In all that is Ada's, and so in no answer to anybody else.
const MARK: &str = "hush";

fn furnish(ada: &Client) {
    ada.upload("hush.csv", "hush\n1\n");
    ada.api("PUT /api/secrets/hush", json!({ "value": "a secret value" })).done();
    ada.api("POST /api/tokens", json!({ "label": "hush" })).done();
    ada.define("source", "hush", "{ http: { listen: 0 }, fields: { hush: int } }").succeeded();
    ada.define("destination", "hush", "file: hush.jsonl").succeeded();
    let topology = "
sources: { hush: { source: hush }, asked: { call: true, fields: { hush: int } } }
nodes: { seen: { from: asked, use: count } }
sinks: { out: { from: hush, destination: hush }, back: { from: seen, reply: true } }";
    ada.submit("hush", topology).succeeded();
}

/// Each as its method and its path.
fn routes(server: &Server) -> Vec<String> {
    let document = request(server.port, "GET /api/openapi.json", &[], b"").json();
    let paths = document["paths"].as_object().unwrap();
    let methods = |(path, item): (&String, &Value)| {
        Vec::from_iter(
            item.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())),
        )
    };
    let routes: Vec<String> = paths.iter().flat_map(methods).collect();
    assert!(
        routes.len() > 70 && PUBLIC.iter().chain(&OF_ADMINS).all(|route| routes.contains(&route.to_string()))
    );
    routes
}

/// At what is Ada's, with a body that the route would carry out.
fn aim(route: &str, ada: &Client) -> (String, Vec<u8>) {
    let token = ada.get("/api/tokens")[1]["id"].to_string();
    let user = if route.contains("/shares/") { "eve" } else { "ada" };
    let names = [
        ("owner", "ada"),
        ("name", MARK),
        ("path", "hush.csv"),
        ("secret", MARK),
        ("example", "comfort"),
        ("file", "x.wasm"),
        ("user", user),
        ("id", &token),
    ];
    let line = names
        .iter()
        .fold(route.to_owned(), |line, (name, value)| line.replace(&format!("{{{name}}}"), value));
    assert!(!line.contains('{'), "{line}");
    let (query, body) = match route.rsplit('/').next().unwrap() {
        "tap" => ("?stream=seen", json!({})),
        "endpoints" => ("?pattern=localhost:1", json!({ "pattern": "localhost:1" })),
        "check" | "preview" => (
            "",
            json!({ "yaml": "{ sources: { a: { source: hush } }, sinks: { b: { from: a, file: '-' } } }", "topology": "ada/hush" }),
        ),
        "rebalance" => ("", json!({ "parallelism": { "seen": 2 } })),
        "call" => ("", json!({ "hush": 1 })),
        "test" => ("", json!({ "seconds": 0 })),
        "{user}" if route.contains("/shares/") => ("", json!({ "access": "edit" })),
        "{name}" => ("", json!({ "yaml": "file: other.csv" })),
        "{secret}" => ("", json!({ "value": "another" })),
        _ => ("", json!({})),
    };
    (line + query, body.to_string().into())
}

/// With a token for each, since one route revokes it.
fn walk(ada: &Client, user: &Client, mut judge: impl FnMut(&str, &Answer)) {
    for route in routes(ada.server).iter().filter(|route| !PUBLIC.contains(&route.as_str())) {
        let token = user.api("POST /api/tokens", json!({ "label": "" })).json();
        let (line, body) = aim(route, ada);
        judge(
            route,
            &Client { token: token["token"].as_str().unwrap().into(), ..user.clone() }.raw(&line, &body),
        );
        user.raw(&format!("DELETE /api/tokens/{}", token["id"]), b"");
    }
}

fn all_that_is(ada: &Client) -> Vec<Value> {
    let of_items = ["topologies", "sources", "destinations"]
        .map(|kind| [format!("/api/{kind}"), format!("/api/{kind}/me/hush/shares")]);
    let paths = of_items
        .into_iter()
        .flatten()
        .chain(["/api/tokens", "/api/secrets", "/api/endpoints", "/api/sign-up"].map(String::from));
    paths.map(|path| ada.get(&path)).chain([ada.file("hush.csv").into(), ada.part("hush", "seen")]).collect()
}

#[test]
fn nobody_gets_past_any_route_but_the_public_ones() {
    let server = Server::start(&[]);
    let ada = server.user("ada", "editor");
    furnish(&ada);
    let before = all_that_is(&ada);
    for route in routes(&server) {
        let (line, body) = aim(&route, &ada);
        for proof in
            ["X-Nothing: at all", "Authorization: Bearer cxt_wrong", "Cookie: contextor_session=wrong"]
        {
            let answer = request(server.port, &line, &["Content-Type: application/json", proof], &body);
            assert_eq!(answer.status != 401, PUBLIC.contains(&route.as_str()), "{route}: {answer:?}");
            assert!(!answer.body.contains(MARK), "{route}: {answer:?}");
        }
    }
    assert_eq!(all_that_is(&ada), before);
}

#[test]
fn others_neither_see_nor_change_what_was_not_shared() {
    let server = Server::start(&[]);
    let (ada, eve, vic) =
        (server.user("ada", "editor"), server.user("eve", "editor"), server.user("vic", "viewer"));
    furnish(&ada);
    let before = all_that_is(&ada);
    for (user, is_viewer) in [(&eve, false), (&vic, true)] {
        walk(&ada, user, |route, answer| {
            let is_barred = is_viewer && !route.starts_with("GET") && !CHANGES_OF_VIEWERS.contains(&route);
            match answer.status {
                status if route.ends_with("/check") || route.ends_with("/preview") => {
                    assert_eq!(status, if is_viewer { 403 } else { 404 })
                }
                status if route.contains("{name}") || route.contains("{id}") => {
                    assert_eq!(status, 404, "{route}")
                }
                status if route.contains("{owner}") || OF_ADMINS.contains(&route) || is_barred => {
                    assert_eq!(status, 403, "{route}")
                }
                status => assert!(
                    status < 500 && status != 401 && !answer.body.contains(MARK),
                    "{route}: {answer:?}"
                ),
            }
        });
    }
    assert_eq!(all_that_is(&ada), before);
    // The same requests do reach something.
    for route in routes(&server).iter().filter(|route| route.starts_with("GET") && route.contains("{owner}"))
    {
        assert_eq!(ada.raw(&aim(route, &ada).0, b"").status, 200, "{route}");
    }
}

#[test]
fn a_share_gives_no_more_than_it_says_and_a_viewer_only_looks() {
    let server = Server::start(&[]);
    let (ada, eve, vic) =
        (server.user("ada", "editor"), server.user("eve", "editor"), server.user("vic", "viewer"));
    furnish(&ada);
    for kind in ["", "source ", "destination "] {
        ada.contextor(&format!("{kind}share hush eve")).succeeded();
        ada.contextor(&format!("{kind}share hush vic --edit")).succeeded();
    }
    let before = all_that_is(&ada);
    for user in [&eve, &vic] {
        walk(&ada, user, |route, answer| {
            let is_a_look =
                route.starts_with("GET") && route.contains("{name}") && !route.contains("/shares");
            if route.contains("{owner}") || route.ends_with("/check") || route.ends_with("/preview") {
                assert_eq!(answer.status, if is_a_look { 200 } else { 403 }, "{route}: {answer:?}");
            }
        });
    }
    assert_eq!(all_that_is(&ada), before);

    ada.contextor("share hush eve --edit").succeeded();
    eve.contextor("pause ada/hush").succeeded();
    eve.contextor("delete ada/hush").exited_with(1).said("only the owner");
    eve.contextor("share ada/hush vic --remove").exited_with(1).said("only the owner");
    ada.contextor("share hush eve --remove").succeeded();
    eve.contextor("status ada/hush").exited_with(2).said("there is no topology `ada/hush`");
    server.admin().contextor("list").succeeded().printed("paused");
}

#[test]
fn the_document_is_whole_and_the_console_has_its_types_from_it() {
    let server = Server::start(&[]);
    let answer = request(server.port, "GET /api/openapi.json", &[], b"");
    let (document, references) = (answer.json(), Vec::from_iter(answer.body.split("\"$ref\":\"#").skip(1)));
    assert!(references.len() > 100);
    // Two types of one name would be numbered, in an order that any change could upset.
    let mut names = document["components"]["schemas"].as_object().unwrap().keys();
    assert_eq!(names.find(|name| name.ends_with(char::is_numeric)), None);
    assert_golden(&repository().join("host/console/openapi.json"), &format!("{document:#}\n"));
    for reference in references.iter().map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    let mut ids =
        Vec::from_iter(answer.body.split("\"operationId\":\"").skip(1).map(|rest| rest.split('"').next()));
    ids.sort();
    assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "{ids:?}");
}
