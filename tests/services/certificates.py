"""A throwaway certificate authority, and what it signs."""

from pathlib import Path

from failure import run_quietly

# The system's configuration would add extensions of its own.
OPENSSL_CONFIGURATION = """\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
subjectAltName = DNS:localhost, IP:127.0.0.1
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
[client]
extendedKeyUsage = clientAuth
authorityKeyIdentifier = keyid
"""


def make_certificates(folder: Path) -> None:
    """Writes NAME.pem and the PKCS#8 key NAME.key for `ca`, `server` and `client`."""
    if (folder / "client.pem").exists():
        return
    (folder / "openssl.cnf").write_text(OPENSSL_CONFIGURATION)
    for name, subject in {"ca": "Throwaway CA", "server": "localhost", "client": "contextor"}.items():
        run_quietly(
            *("openssl", "req", "-x509", "-config", "openssl.cnf", "-extensions", name, "-days", "365"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={subject}"),
            *("-keyout", f"{name}.key", "-out", f"{name}.pem"),
            *(() if name == "ca" else ("-CA", "ca.pem", "-CAkey", "ca.key")),
            folder=folder,
        )
