//! Reads a connection URL as libpq does. No problem quotes the URL or a value, as they may hold a password.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use contextor_model::Problem;
use contextor_model::connector::Address;
use contextor_model::wording::{closest, quoted_list};
use native_tls::TlsConnector;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::server::{Encryption, Host, PostgresServer, Role};
use crate::net::{AccessSettings, Endpoint, Scheme, TlsFiles, percent_decoded};
use crate::sql::DatabaseSettings;

const SCHEMES: &[Scheme] = &[
    Scheme { name: "postgres", secure: false, port: 5432 },
    Scheme { name: "postgresql", secure: false, port: 5432 },
];

/// A parameter that names a file must also be in the schema of `url`, or a server would not confine it to its workspace.
const PARAMETERS: [&str; 26] = [
    "application_name",
    "channel_binding",
    "client_encoding",
    "connect_timeout",
    "dbname",
    "fallback_application_name",
    "gssencmode",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "ssl",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslnegotiation",
    "sslrootcert",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

const CONNECT_SECONDS: u32 = 10;
const KEEPALIVE_SECONDS: u32 = 15;
const KEEPALIVE_COUNT: u32 = 3;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

fn wrong(message: impl Into<String>, cure: impl Into<String>) -> Problem {
    Problem::error(message.into()).cure(cure.into()).at(["url"])
}

/// The parameters after the `?`.
struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    fn of(query: &str) -> Result<Self, Problem> {
        let parameter = |pair: &str| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let known = PARAMETERS.into_iter().find(|known| *known == name).ok_or_else(|| {
                let meant = closest(name, PARAMETERS).map(|meant| format!("Did you mean `{meant}`?"));
                let all = || format!("It takes `{}`.", PARAMETERS.join("`, `"));
                wrong("`url` has an unknown parameter after its `?`", meant.unwrap_or_else(all))
            })?;
            Ok((known, percent_decoded(value)))
        };
        query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(parameter)
            .collect::<Result<_, _>>()
            .map(Parameters)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn list(&self, name: &str) -> Vec<&str> {
        self.text(name).map_or_else(Vec::new, |list| list.split(',').collect())
    }

    fn number(&self, name: &str) -> Result<Option<u32>, Problem> {
        let problem = |_| {
            wrong(format!("`{name}` in `url` is not a whole number"), format!("Write it as `{name}=10`."))
        };
        self.text(name).map(str::parse).transpose().map_err(problem)
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Problem> {
        let Some(value) = self.text(name) else { return Ok(None) };
        let found = choices.iter().find(|(word, _)| *word == value).map(|(_, choice)| Some(*choice));
        found.ok_or_else(|| {
            let words = quoted_list(choices.iter().map(|(word, _)| *word));
            wrong(format!("`{name}` in `url` has a value that cannot be used"), format!("It takes {words}."))
        })
    }

    fn ssl_mode(&self) -> Result<SslMode, Problem> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let as_for_jdbc = self.choice("ssl", &[("true", SslMode::Require)])?;
        Ok(match self.text("sslrootcert") {
            Some("system") => SslMode::VerifyFull,
            _ => self.choice("sslmode", &modes)?.or(as_for_jdbc).unwrap_or(SslMode::Prefer),
        })
    }

    /// Returns the configuration without the hosts, the credentials and TLS.
    fn config(&self) -> Result<Config, Problem> {
        let mut config = Config::new();
        let name = self.text("application_name").or(self.text("fallback_application_name"));
        config.application_name(name.unwrap_or("contextor"));
        if let Some(options) = self.text("options") {
            config.options(options);
        }
        let keepalive =
            |name, default| Ok::<_, Problem>(self.number(name)?.filter(|it| *it > 0).unwrap_or(default));
        let seconds = |name| keepalive(name, KEEPALIVE_SECONDS).map(|it| Duration::from_secs(it.into()));
        config
            .keepalives(self.number("keepalives")? != Some(0))
            .keepalives_idle(seconds("keepalives_idle")?)
            .keepalives_interval(seconds("keepalives_interval")?)
            .keepalives_retries(keepalive("keepalives_count", KEEPALIVE_COUNT)?);
        if let Some(timeout) = self.number("tcp_user_timeout")? {
            config.tcp_user_timeout(Duration::from_millis(timeout.into()));
        }
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        config.channel_binding(self.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
        let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        config.ssl_negotiation(
            self.choice("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres),
        );
        self.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        Ok(config)
    }
}

/// The setting `tls` means what it does for the other connectors: TLS is required, and the certificate is checked.
fn encryption(
    parameters: &Parameters,
    access: &AccessSettings,
) -> Result<(Encryption, TlsConnector), Problem> {
    let asked = parameters.ssl_mode()?;
    let (setting, is_forbidden) = (access.tls(false)?, access.tls(true).is_err());
    access.tls(asked >= SslMode::Require)?;
    let mode = match &setting {
        Some(_) if asked != SslMode::VerifyCa => SslMode::VerifyFull,
        None if is_forbidden => SslMode::Disable,
        _ => asked,
    };
    let (file, TlsFiles { ca, certificate, key }) =
        (|name| parameters.text(name).map(String::from), setting.unwrap_or_default());
    let files = TlsFiles {
        ca: ca.or(file("sslrootcert").filter(|file| file != "system")),
        certificate: certificate.or(file("sslcert")),
        key: key.or(file("sslkey")),
    };
    let mut builder = files.builder()?;
    let is_checked = mode >= SslMode::VerifyCa || files.ca.is_some();
    // Anybody can get a certificate from one of the system's authorities, so with those the name must match.
    let is_name_checked = mode == SslMode::VerifyFull || is_checked && files.ca.is_none();
    builder.danger_accept_invalid_certs(!is_checked).danger_accept_invalid_hostnames(!is_name_checked);
    if parameters.text("sslnegotiation") == Some("direct") {
        postgres_native_tls::set_postgresql_alpn(&mut builder);
    }
    let encryption = match mode {
        SslMode::Disable => Encryption::Never,
        SslMode::Allow => Encryption::IfDemanded,
        SslMode::Prefer => Encryption::IfOffered { is_checked },
        _ => Encryption::Always,
    };
    let connector =
        builder.build().map_err(|error| wrong(format!("TLS cannot be set up: {error}"), "Check its files."));
    Ok((encryption, connector?))
}

/// `written` are the hosts before the URL's path. The parameters `host` and `port` take precedence over them.
fn hosts(written: Vec<Address>, parameters: &Parameters) -> Result<Vec<Host>, Problem> {
    let (names, ips) = (parameters.list("host"), parameters.list("hostaddr"));
    let names: Vec<String> = match (&names[..], &written[..]) {
        ([], []) => ips.iter().map(|ip| (*ip).into()).collect(),
        ([], _) => written.iter().map(|address| address.host.clone()).collect(),
        _ => names.into_iter().map(String::from).collect(),
    };
    if names.is_empty()
        || names.iter().any(|name| name.is_empty() || name.starts_with('@') || name.contains(['/', '%']))
    {
        let cure = "Write it as `postgres://localhost:5432`. A Unix socket cannot be used.";
        return Err(wrong("`url` names no host", cure));
    }
    let ports: Result<Vec<u16>, _> = match parameters.list("port") {
        none if none.is_empty() => Ok(written.iter().map(|address| address.port).collect()),
        ports => ports.into_iter().map(str::parse).collect(),
    };
    let ports = ports.ok().filter(|ports| ports.len() <= 1 || ports.len() == names.len());
    let ports = ports.ok_or_else(|| {
        wrong("the ports in `url` do not fit its hosts", "Give one number, or one for each host.")
    })?;
    let ips = ips.into_iter().map(str::parse).collect::<Result<Vec<IpAddr>, _>>();
    let ips = ips.ok().filter(|ips| ips.is_empty() || ips.len() == names.len());
    let ips = ips.ok_or_else(|| {
        wrong("`hostaddr` in `url` does not fit its hosts", "Give an IP address for each host.")
    })?;
    let port = |at: usize| ports.get(at).or(ports.first()).copied().unwrap_or(SCHEMES[0].port);
    Ok(names
        .into_iter()
        .enumerate()
        .map(|(at, name)| Host { name, ip: ips.get(at).copied(), port: port(at) })
        .collect())
}

impl PostgresServer {
    pub(in crate::sql) fn of(DatabaseSettings { url, access }: &DatabaseSettings) -> Result<Self, Problem> {
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (scheme, rest) = url.split_once("://").unwrap_or((SCHEMES[0].name, url));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (account, hosts_text) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let at = |host: &str| {
            Endpoint::new(&format!("{scheme}://{account}{host}{path}"), SCHEMES, &AccessSettings::default())
        };
        let Endpoint { path, username, password, .. } = at("localhost")?;
        let written =
            hosts_text.split(',').filter(|_| !hosts_text.is_empty()).map(|host| Ok(at(host)?.address()));
        let (written, parameters) = (written.collect::<Result<_, Problem>>()?, Parameters::of(query)?);

        let (mut config, database) = (parameters.config()?, parameters.text("dbname").unwrap_or(&path));
        let username = access.username.as_deref().or(parameters.text("user")).or(username.as_deref());
        config.user(username.unwrap_or("postgres"));
        if let Some(password) =
            access.password.as_deref().or(parameters.text("password")).or(password.as_deref())
        {
            config.password(password);
        }
        if !database.is_empty() {
            config.dbname(database);
        }
        let roles = [
            ("any", Role::Any),
            ("read-write", Role::ReadWrite),
            ("read-only", Role::ReadOnly),
            ("primary", Role::Primary),
            ("standby", Role::Standby),
            ("prefer-standby", Role::PreferStandby),
        ];
        let (hosts, (encryption, tls)) = (hosts(written, &parameters)?, encryption(&parameters, access)?);
        // Checkpoints identify a sink by this text, so it must not change.
        let scheme =
            if access.tls(false)?.is_some() { scheme.to_lowercase() } else { SCHEMES[0].name.into() };
        let addresses: Vec<String> = hosts.iter().map(|host| host.address().to_string()).collect();
        Ok(PostgresServer {
            peer: format!("{scheme}://{}/{database}", addresses.join(",")),
            hosts,
            is_shuffled: parameters.choice("load_balance_hosts", &[("disable", false), ("random", true)])?
                == Some(true),
            role: parameters.choice("target_session_attrs", &roles)?.unwrap_or(Role::Any),
            timeout: match parameters.number("connect_timeout")?.unwrap_or(CONNECT_SECONDS) {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            },
            config,
            encryption,
            tls,
        })
    }
}
