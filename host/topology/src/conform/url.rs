//! Finds the files that a URL names, so that they are resolved like any other path.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::yaml::Scalar;

/// Returns the path in a URL that has the schema's `x-file-scheme`, or no scheme. The connector gets only that path.
pub fn file_in_url(written: &Scalar, schema: &Value) -> Option<Scalar> {
    let after_scheme =
        written.text.strip_prefix(schema["x-file-scheme"].as_str()?).and_then(|it| it.strip_prefix(':'));
    let path = match after_scheme {
        Some(rest) => rest.strip_prefix("//").unwrap_or(rest),
        None => Some(&*written.text).filter(|text| !text.contains("://"))?,
    };
    Some(Scalar { text: path.into(), ..written.clone() })
}

/// Returns the URL with the paths in its parameters resolved. `files` is the schema's `x-file-parameters`: the
/// parameters that name a file, each with the special values that are no file.
pub fn with_files(
    written: &Scalar,
    files: &Map<String, Value>,
    mut resolve: impl FnMut(&Scalar) -> Option<Value>,
) -> Option<Value> {
    let Some((base, query)) = written.text.split_once('?') else {
        return Some(written.text.as_str().into());
    };
    let parameter = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let is_file = |words: &Vec<Value>| !value.is_empty() && words.iter().all(|word| word != value);
        if !files.get(name).and_then(Value::as_array).is_some_and(is_file) {
            return Some(pair.to_owned());
        }
        // A secret elsewhere in the URL, such as a password, does not make this path a secret.
        let is_spelled_out =
            written.template.as_ref().is_some_and(|it| it.split(['?', '&']).any(|it| it == pair));
        let has_secret = written.has_secret && !is_spelled_out;
        let text = percent_decode_str(value).decode_utf8_lossy().into();
        let path = resolve(&Scalar { text, has_secret, ..written.clone() })?;
        Some(format!("{name}={}", path.as_str()?.replace('%', "%25").replace('&', "%26")))
    };
    let parameters: Vec<String> = query.split('&').map(parameter).collect::<Option<_>>()?;
    Some(format!("{base}?{}", parameters.join("&")).into())
}
