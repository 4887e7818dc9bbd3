//! Validates YAML against a JSON Schema, and gives each value the type that the schema expects. The topology's own
//! settings, every connector's and every plugin's go through here, and so get the same messages.

mod scalar;
mod schema;
mod url;

use std::path::PathBuf;

use contextor_model::Problem;
use contextor_model::wording::{closest, counted, excerpt, quoted_list};
use serde_json::{Map, Value};

pub use self::schema::{allows, describe_type};
use self::schema::{alternatives, is_anything};
use self::url::file_in_url;
use crate::document::Span;
use crate::workspace::PathResolver;
use crate::yaml::{self, Content, Entry, Node, Scalar};

/// What is being read, for messages.
pub struct Subject<'a> {
    /// Such as "source `readings`" or "`cusum`".
    pub name: &'a str,
    /// What its keys are called: "setting" or "parameter".
    pub noun: &'a str,
}

#[derive(Clone, Copy)]
pub enum PathMode<'a> {
    /// Each path is replaced by the resolved path.
    Resolve(PathResolver<'a>),
    /// Paths stay as they are written, and are only listed in [`Conformed::files`].
    List(PathResolver<'a>),
}

#[derive(Default)]
pub struct Conformed {
    /// The value without its invalid optional settings. None if a required setting is invalid.
    pub value: Option<Value>,
    /// True if there is no error, not even a variable that could not be filled in.
    pub is_valid: bool,
    /// The top-level keys under which there is an error.
    pub invalid_keys: Vec<String>,
    pub problems: Vec<(Span, Problem)>,
    /// Each path as it is written, and resolved.
    pub files: Vec<(String, PathBuf)>,
}

/// A missing setting is reported at `span`.
pub fn conform(
    node: &Node,
    span: &Span,
    schema: &Value,
    subject: &Subject,
    path_mode: PathMode,
) -> Conformed {
    let mut conformer = Conformer {
        path_mode,
        noun: subject.noun,
        result: Conformed { is_valid: true, ..Conformed::default() },
    };
    let value = conformer.value(node, schema, &Setting { name: subject.name, span });
    Conformed { value, ..conformer.result }
}

/// Converts a node that has no schema. Each scalar gets the type that it looks like.
pub fn untyped(node: &Node) -> Value {
    match &node.content {
        Content::Scalar(written) if !node.is_null() => scalar::guessed(written),
        Content::List(items) => items.iter().map(untyped).collect(),
        Content::Map(entries) => {
            Value::Object(entries.iter().map(|entry| (entry.key.clone(), untyped(&entry.value))).collect())
        }
        Content::Scalar(_) | Content::Broken => Value::Null,
    }
}

struct Setting<'a> {
    name: &'a str,
    span: &'a Span,
}

struct Conformer<'a> {
    path_mode: PathMode<'a>,
    noun: &'a str,
    result: Conformed,
}

impl Conformer<'_> {
    fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.result.is_valid = false;
        self.result.problems.push((span.clone(), problem));
        None
    }

    fn value(&mut self, node: &Node, schema: &Value, setting: &Setting) -> Option<Value> {
        let choices = alternatives(schema);
        if node.is_broken() {
            self.result.is_valid = false;
            return None;
        }
        if choices.iter().any(|choice| is_anything(choice)) {
            self.result.is_valid &= !node.descendants().any(Node::is_broken);
            return Some(untyped(node));
        }
        let of_type =
            |name: &str| choices.iter().copied().filter(|choice| allows(choice, name)).collect::<Vec<_>>();
        let (objects, arrays) = (of_type("object"), of_type("array"));
        match &node.content {
            Content::Map(entries) if !objects.is_empty() => {
                self.best_of(&objects, |conformer, schema| conformer.object(entries, schema, setting))
            }
            Content::List(items) if !arrays.is_empty() => {
                self.best_of(&arrays, |conformer, schema| conformer.array(items, schema, setting))
            }
            Content::Scalar(written) => match scalar::typed(written, node.is_null(), &choices) {
                Ok((value, schema)) if schema["format"] == "path" && value.is_string() => {
                    self.path(written, &node.span)
                }
                Ok((Value::String(_), schema)) if let Some(file) = file_in_url(written, schema) => {
                    self.path(&file, &node.span)
                }
                Ok((Value::String(_), schema))
                    if let Some(files) = schema["x-file-parameters"].as_object() =>
                {
                    url::with_files(written, files, |file| self.path(file, &node.span))
                }
                Ok((value, _)) => Some(value),
                Err(_) if node.is_null() && !objects.is_empty() => self.object(&[], objects[0], setting),
                Err(reason) => self.not_a_scalar(node, written, reason, schema, setting),
            },
            Content::Map(_) => match only_list(&choices) {
                Some(list) if alternatives(&list["items"]).iter().any(|item| allows(item, "object")) => {
                    self.array(std::slice::from_ref(node), list, setting)
                }
                _ => self.mismatch(node, schema, setting),
            },
            _ => self.mismatch(node, schema, setting),
        }
    }

    fn not_a_scalar(
        &mut self,
        node: &Node,
        written: &Scalar,
        reason: Option<String>,
        schema: &Value,
        setting: &Setting,
    ) -> Option<Value> {
        let choices = alternatives(schema);
        let takes = |name: &str| choices.iter().any(|choice| allows(choice, name));
        if (written.from_command_line || written.may_be_inline)
            && (written.text.starts_with('[') && takes("array")
                || written.text.starts_with('{') && takes("object"))
            && let Some(inline) = yaml::parse_inline(&written.text, &node.span)
        {
            return self.value(&inline, schema, setting);
        }
        if let Some(list) = only_list(&choices)
            && !node.is_null()
        {
            return self.array(std::slice::from_ref(node), list, setting);
        }
        match reason {
            Some(reason) => {
                let problem = Problem::error(format!("{} {reason}, not {}", setting.name, shown(node)));
                self.refuse(&node.span, problem.cure(advice("Change it.", schema)))
            }
            None => self.mismatch(node, schema, setting),
        }
    }

    fn mismatch(&mut self, node: &Node, schema: &Value, setting: &Setting) -> Option<Value> {
        let mut problem = Problem::error(format!(
            "{} must be {}, not {}",
            setting.name,
            describe_type(schema),
            shown(node)
        ))
        .cure(advice(&format!("Write it as {}.", describe_type(schema)), schema));
        let words: Vec<_> = alternatives(schema).into_iter().flat_map(schema::words).collect();
        match &node.content {
            Content::Scalar(scalar) if !node.is_null() => {
                let meant = closest(&scalar.text, words).map(|word| format!("Did you mean `{word}`?"));
                let with_point =
                    scalar.text.replace(',', ".").parse::<f64>().ok().filter(|_| scalar.text.contains(','));
                let with_point = with_point
                    .map(|_| "Write numbers with a decimal point, and nothing between thousands.".into());
                problem.cure = meant.or(with_point).or(problem.cure);
                self.refuse(&node.span, problem)
            }
            _ => self.refuse(setting.span, problem),
        }
    }

    /// Takes the schema that fits, or else reports the problems against the nearest schema.
    fn best_of(
        &mut self,
        schemas: &[&Value],
        read: impl Fn(&mut Self, &Value) -> Option<Value>,
    ) -> Option<Value> {
        if let [only] = schemas {
            return read(self, only);
        }
        let attempts = schemas.iter().map(|schema| {
            let mut conformer =
                Conformer { result: Conformed { is_valid: true, ..Conformed::default() }, ..*self };
            (read(&mut conformer, schema), conformer.result)
        });
        let (value, best) =
            attempts.min_by_key(|(value, result)| (result.problems.len(), value.is_none()))?;
        self.result.is_valid &= best.is_valid;
        self.result.problems.extend(best.problems);
        self.result.files.extend(best.files);
        value
    }

    fn object(&mut self, entries: &[Entry], schema: &Value, setting: &Setting) -> Option<Value> {
        let no_properties = Map::new();
        let properties = schema["properties"].as_object().unwrap_or(&no_properties);
        let unused = || {
            properties.keys().map(String::as_str).filter(|key| entries.iter().all(|entry| entry.key != *key))
        };
        let (mut object, mut misspelled, mut invalid_keys) = (Map::new(), Vec::new(), Vec::new());
        for Entry { key, key_span, value } in entries {
            let was_valid = std::mem::replace(&mut self.result.is_valid, true);
            let inner = properties.get(key).unwrap_or(&schema["additionalProperties"]);
            if *inner == Value::Bool(false) {
                let problem =
                    Problem::error(format!("{} has no {} `{}`", setting.name, self.noun, excerpt(key, 80)));
                let known = format!("It takes {}.", quoted_list(properties.keys().map(String::as_str)));
                misspelled.extend(closest(key, unused()));
                self.refuse::<()>(key_span, problem.suggest(key, unused(), known));
            } else if let Some(value) =
                self.value(value, inner, &Setting { name: &format!("`{key}`"), span: key_span })
            {
                object.insert(key.clone(), value);
            }
            invalid_keys.extend((!self.result.is_valid).then(|| key.clone()));
            self.result.is_valid &= was_valid;
        }
        // The outermost map gets here last, so its keys are the ones that stay.
        self.result.invalid_keys = invalid_keys;
        let mut complete = true;
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            complete &= object.contains_key(key);
            if entries.iter().all(|entry| entry.key != key) && !misspelled.contains(&key) {
                let inner = properties.get(key).unwrap_or(&Value::Null);
                let cure = advice(&format!("Add it as {}.", describe_type(inner)), inner);
                self.refuse::<()>(
                    setting.span,
                    Problem::error(format!("{} needs `{key}`", setting.name)).cure(cure),
                );
            }
        }
        complete.then_some(object.into())
    }

    fn array(&mut self, items: &[Node], schema: &Value, setting: &Setting) -> Option<Value> {
        let name = format!("each of {}", setting.name);
        let read =
            |item: &Node| self.value(item, &schema["items"], &Setting { name: &name, span: &item.span });
        let values: Vec<Option<Value>> = items.iter().map(read).collect();
        let (min, max) = (schema["minItems"].as_u64(), schema["maxItems"].as_u64());
        let breach = match (min, max, items.len() as u64) {
            (Some(min), _, length) if length < min => {
                format!("needs at least {}", counted(min, "item"))
            }
            (_, Some(max), length) if length > max => format!("takes at most {}", counted(max, "item")),
            _ => return values.into_iter().collect(),
        };
        self.refuse(setting.span, Problem::error(format!("{} {breach}", setting.name)))
    }

    fn path(&mut self, written: &Scalar, span: &Span) -> Option<Value> {
        let (PathMode::Resolve(resolver) | PathMode::List(resolver)) = self.path_mode;
        if written.has_secret && resolver.workspace.is_some() {
            return self.refuse(span, Problem::error("a secret cannot be part of a path"));
        }
        let path = resolver.resolve(written).map_or_else(|problem| self.refuse(span, problem), Some)?;
        let value = match self.path_mode {
            PathMode::Resolve(_) => path.to_string_lossy().into(),
            PathMode::List(_) => written.text.as_str().into(),
        };
        self.result.files.push((written.text.clone(), path));
        Some(value)
    }
}

/// Returns the list's schema if nothing but a list is allowed. One item may then stand for a list of one.
fn only_list<'a>(choices: &[&'a Value]) -> Option<&'a Value> {
    match choices.iter().filter(|choice| !schema::is_null(choice)).collect::<Vec<_>>()[..] {
        [list] if allows(list, "array") => Some(*list),
        _ => None,
    }
}

/// Returns a cure: the action, followed by the setting's description.
fn advice(action: &str, schema: &Value) -> String {
    match schema["description"].as_str() {
        Some(purpose) => format!("{action} {}", excerpt(&purpose.replace('\n', " "), 300)),
        None => action.into(),
    }
}

fn shown(node: &Node) -> String {
    match &node.content {
        Content::Scalar(Scalar { template: Some(template), .. })
            if template.contains("env.") || template.contains("secret.") =>
        {
            format!("the value of `{template}`")
        }
        Content::Scalar(scalar) if scalar.text.is_empty() => "empty".into(),
        Content::Scalar(scalar) => format!("`{}`", excerpt(&scalar.text, 80)),
        Content::List(_) => "a list".into(),
        Content::Map(_) | Content::Broken => "a map".into(),
    }
}
