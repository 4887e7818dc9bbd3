//! Explains the TLS failures that another attempt will not cure.

use std::error::Error;

/// OpenSSL's words when one side rejects the other, each with its explanation.
const REFUSALS: [(&str, &str); 7] = [
    ("certificate verify failed", "its certificate is not trusted"),
    ("wrong version number", "it does not speak TLS on this port"),
    ("alert bad certificate", "it does not accept our certificate"),
    ("alert certificate", "it wants a client certificate that it trusts"),
    ("alert unknown ca", "it does not trust our certificate"),
    ("alert handshake failure", "it refuses the TLS handshake"),
    ("alert protocol version", "it speaks another version of TLS"),
];

/// Returns the explanation if the error is such a failure.
pub fn tls_refusal(error: &(dyn Error + 'static)) -> Option<String> {
    let mut causes = std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string);
    causes.find_map(|text| {
        let (_, meaning) = REFUSALS.iter().find(|(sign, _)| text.contains(sign))?;
        let detail = text.strip_suffix(')').and_then(|text| text.rsplit_once(" ("));
        Some(detail.map_or_else(|| (*meaning).into(), |(_, detail)| format!("{meaning} ({detail})")))
    })
}
