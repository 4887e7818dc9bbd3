//! Credentials and TLS. These types have no `Debug`, so that no secret is printed by accident.

use contextor_formats::settings::Setting;
use contextor_model::Problem;
use native_tls::{Certificate, Identity, TlsConnector, TlsConnectorBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

/// The settings that every network connector has.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct AccessSettings {
    /// The name to sign in with.
    pub username: Option<String>,
    /// Best given as `${env.NAME}`.
    pub password: Option<String>,
    /// `true` to trust the system's authorities, or the files to use.
    tls: Option<Setting<bool, TlsFiles>>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// A PEM file with the authorities to trust, in place of the system's.
    #[schemars(extend("format" = "path"))]
    pub ca: Option<String>,
    /// A PEM file with the certificate to show, and then its chain.
    #[schemars(extend("format" = "path"))]
    pub certificate: Option<String>,
    /// A PEM file with that certificate's private key.
    #[schemars(extend("format" = "path"))]
    pub key: Option<String>,
}

impl AccessSettings {
    /// Whether the user has left out `tls`, and so has neither asked for TLS nor declined it.
    pub fn leaves_tls_open(&self) -> bool {
        self.tls.is_none()
    }

    /// Returns None for a plain connection. `implied` is true if the URL's scheme asks for TLS.
    pub fn tls(&self, implied: bool) -> Result<Option<TlsFiles>, Problem> {
        match &self.tls {
            Some(Setting::Long(tls)) => Ok(Some(tls.clone())),
            Some(Setting::Short(false)) if implied => {
                Err(Problem::error("`tls` is false, but the address asks for TLS")
                    .cure("Remove `tls`, or change the address.")
                    .at(["tls"]))
            }
            Some(Setting::Short(wanted)) => Ok(wanted.then(TlsFiles::default)),
            None => Ok(implied.then(TlsFiles::default)),
        }
    }
}

impl TlsFiles {
    /// Reads the files, so planning also calls this to check them.
    pub fn connector(&self) -> Result<TlsConnector, Problem> {
        self.builder()?.build().map_err(|error| unusable("tls", error).at(["tls"]))
    }

    pub fn builder(&self) -> Result<TlsConnectorBuilder, Problem> {
        let mut builder = TlsConnector::builder();
        let authorities = self.authorities()?;
        builder.disable_built_in_roots(!authorities.is_empty());
        for authority in authorities {
            builder.add_root_certificate(authority);
        }
        if let Some(identity) = self.identity()? {
            builder.identity(identity);
        }
        Ok(builder)
    }

    pub fn identity(&self) -> Result<Option<Identity>, Problem> {
        let (certificate, key) = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => (read("certificate", certificate)?, read("key", key)?),
            (None, None) => return Ok(None),
            _ => {
                let problem = Problem::error("`certificate` and `key` go together");
                return Err(problem.cure("Give both, or neither.").at(["tls"]));
            }
        };
        let as_pkcs8 = openssl::pkey::PKey::private_key_from_pem_passphrase(&key, b"")
            .and_then(|key| key.private_key_to_pem_pkcs8())
            .map_err(|_| unusable("key", "it holds no unencrypted key").at(["tls", "key"]))?;
        let identity = Identity::from_pkcs8(&certificate, &as_pkcs8);
        identity.map(Some).map_err(|error| unusable("certificate", error).at(["tls", "certificate"]))
    }

    fn authorities(&self) -> Result<Vec<Certificate>, Problem> {
        let Some(file) = &self.ca else { return Ok(Vec::new()) };
        let authorities = Certificate::stack_from_pem(&read("ca", file)?).ok();
        authorities
            .filter(|authorities| !authorities.is_empty())
            .ok_or_else(|| unusable("ca", "it holds no certificate").at(["tls", "ca"]))
    }
}

fn read(setting: &str, file: &str) -> Result<Vec<u8>, Problem> {
    let cannot = |reason: &dyn std::fmt::Display| {
        Problem::error(format!("cannot read `{file}`: {reason}"))
            .cure("A path starts from the topology's folder.")
            .at(["tls", setting])
    };
    match std::fs::metadata(file) {
        Ok(metadata) if !metadata.is_file() => Err(cannot(&"it is not a file")),
        _ => std::fs::read(file).map_err(|error| cannot(&error)),
    }
}

fn unusable(setting: &str, reason: impl std::fmt::Display) -> Problem {
    Problem::error(format!("`{setting}` cannot be used: {reason}"))
        .cure("Give a PEM file, which is text that begins with `-----BEGIN`.")
}
