//! Holds YAML to a JSON Schema, and types it by that schema. The topology's own settings, every connector's
//! and every plugin's go through here, and so get the same messages.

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
use crate::fence::Home;
use crate::yaml::{self, Content, Entry, Node, Scalar};

/// What is being read, for messages.
pub struct Subject<'a> {
    /// Such as "source `readings`" or "`cusum`".
    pub name: &'a str,
    /// What its keys are called: "setting" or "parameter".
    pub noun: &'a str,
}

#[derive(Clone, Copy)]
pub enum Paths<'a> {
    /// Each path is replaced by where it leads.
    Resolve(Home<'a>),
    /// Paths stay as they are spelled.
    List(Home<'a>),
}

#[derive(Default)]
pub struct Conformed {
    /// Without the optional settings that are at fault. None if a required one is.
    pub value: Option<Value>,
    /// Nothing is at fault, not even a variable.
    pub whole: bool,
    /// The outermost keys under which something is.
    pub faulty_keys: Vec<String>,
    pub problems: Vec<(Span, Problem)>,
    /// As each path is spelled, and where it leads.
    pub files: Vec<(String, PathBuf)>,
}

/// `span` is where to point if something is missing.
pub fn conform(node: &Node, span: &Span, schema: &Value, subject: &Subject, paths: Paths) -> Conformed {
    let mut reader =
        Reader { paths, noun: subject.noun, result: Conformed { whole: true, ..Conformed::default() } };
    let value = reader.value(node, schema, &Place { name: subject.name, span });
    Conformed { value, ..reader.result }
}

/// With the types that its values look like.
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

fn is_broken(node: &Node) -> bool {
    match &node.content {
        Content::Scalar(_) => false,
        Content::List(items) => items.iter().any(is_broken),
        Content::Map(entries) => entries.iter().any(|entry| is_broken(&entry.value)),
        Content::Broken => true,
    }
}

struct Place<'a> {
    name: &'a str,
    span: &'a Span,
}

struct Reader<'a> {
    paths: Paths<'a>,
    noun: &'a str,
    result: Conformed,
}

impl Reader<'_> {
    fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.result.whole = false;
        self.result.problems.push((span.clone(), problem));
        None
    }

    fn value(&mut self, node: &Node, schema: &Value, place: &Place) -> Option<Value> {
        let choices = alternatives(schema);
        if matches!(node.content, Content::Broken) {
            self.result.whole = false;
            return None;
        }
        if choices.iter().any(|choice| is_anything(choice)) {
            self.result.whole &= !is_broken(node);
            return Some(untyped(node));
        }
        let of_type =
            |name: &str| choices.iter().copied().filter(|choice| allows(choice, name)).collect::<Vec<_>>();
        let (objects, arrays) = (of_type("object"), of_type("array"));
        match &node.content {
            Content::Map(entries) if !objects.is_empty() => {
                self.best_of(&objects, |reader, schema| reader.object(entries, schema, place))
            }
            Content::List(items) if !arrays.is_empty() => {
                self.best_of(&arrays, |reader, schema| reader.array(items, schema, place))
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
                Err(_) if node.is_null() && !objects.is_empty() => self.object(&[], objects[0], place),
                Err(reason) => self.not_a_scalar(node, written, reason, schema, place),
            },
            Content::Map(_) => match only_list(&choices) {
                Some(list) if alternatives(&list["items"]).iter().any(|item| allows(item, "object")) => {
                    self.array(std::slice::from_ref(node), list, place)
                }
                _ => self.mismatch(node, schema, place),
            },
            _ => self.mismatch(node, schema, place),
        }
    }

    fn not_a_scalar(
        &mut self,
        node: &Node,
        written: &Scalar,
        reason: Option<String>,
        schema: &Value,
        place: &Place,
    ) -> Option<Value> {
        let choices = alternatives(schema);
        let takes = |name: &str| choices.iter().any(|choice| allows(choice, name));
        if (written.from_command_line || written.may_be_inline)
            && (written.text.starts_with('[') && takes("array")
                || written.text.starts_with('{') && takes("object"))
            && let Some(inline) = yaml::parse_inline(&written.text, &node.span)
        {
            return self.value(&inline, schema, place);
        }
        if let Some(list) = only_list(&choices)
            && !node.is_null()
        {
            return self.array(std::slice::from_ref(node), list, place);
        }
        match reason {
            Some(reason) => {
                let problem = Problem::error(format!("{} {reason}, not {}", place.name, shown(node)));
                self.refuse(&node.span, problem.cure(advice("Change it.", schema)))
            }
            None => self.mismatch(node, schema, place),
        }
    }

    fn mismatch(&mut self, node: &Node, schema: &Value, place: &Place) -> Option<Value> {
        let mut problem =
            Problem::error(format!("{} must be {}, not {}", place.name, describe_type(schema), shown(node)))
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
            _ => self.refuse(place.span, problem),
        }
    }

    /// Takes the schema that fits, or else reports against the one that comes nearest.
    fn best_of(
        &mut self,
        schemas: &[&Value],
        read: impl Fn(&mut Self, &Value) -> Option<Value>,
    ) -> Option<Value> {
        if let [only] = schemas {
            return read(self, only);
        }
        let attempts = schemas.iter().map(|schema| {
            let mut reader = Reader { result: Conformed { whole: true, ..Conformed::default() }, ..*self };
            (read(&mut reader, schema), reader.result)
        });
        let (value, best) =
            attempts.min_by_key(|(value, result)| (result.problems.len(), value.is_none()))?;
        self.result.whole &= best.whole;
        self.result.problems.extend(best.problems);
        self.result.files.extend(best.files);
        value
    }

    fn object(&mut self, entries: &[Entry], schema: &Value, place: &Place) -> Option<Value> {
        let no_properties = Map::new();
        let properties = schema["properties"].as_object().unwrap_or(&no_properties);
        let unused = || {
            properties.keys().map(String::as_str).filter(|key| entries.iter().all(|entry| entry.key != *key))
        };
        let (mut object, mut misspelled, mut faulty_keys) = (Map::new(), Vec::new(), Vec::new());
        for Entry { key, key_span, value } in entries {
            let was_whole = std::mem::replace(&mut self.result.whole, true);
            let inner = properties.get(key).unwrap_or(&schema["additionalProperties"]);
            if *inner == Value::Bool(false) {
                let problem =
                    Problem::error(format!("{} has no {} `{}`", place.name, self.noun, excerpt(key, 80)));
                let known = format!("It takes {}.", quoted_list(properties.keys().map(String::as_str)));
                misspelled.extend(closest(key, unused()));
                self.refuse::<()>(key_span, problem.suggest(key, unused(), known));
            } else if let Some(value) =
                self.value(value, inner, &Place { name: &format!("`{key}`"), span: key_span })
            {
                object.insert(key.clone(), value);
            }
            faulty_keys.extend((!self.result.whole).then(|| key.clone()));
            self.result.whole &= was_whole;
        }
        // The outermost map is the last to get here.
        self.result.faulty_keys = faulty_keys;
        let mut complete = true;
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            complete &= object.contains_key(key);
            if entries.iter().all(|entry| entry.key != key) && !misspelled.contains(&key) {
                let inner = properties.get(key).unwrap_or(&Value::Null);
                let cure = advice(&format!("Add it as {}.", describe_type(inner)), inner);
                self.refuse::<()>(
                    place.span,
                    Problem::error(format!("{} needs `{key}`", place.name)).cure(cure),
                );
            }
        }
        complete.then_some(object.into())
    }

    fn array(&mut self, items: &[Node], schema: &Value, place: &Place) -> Option<Value> {
        let name = format!("each of {}", place.name);
        let read = |item: &Node| self.value(item, &schema["items"], &Place { name: &name, span: &item.span });
        let values: Vec<Option<Value>> = items.iter().map(read).collect();
        let (least, most) = (schema["minItems"].as_u64(), schema["maxItems"].as_u64());
        let breach = match (least, most, items.len() as u64) {
            (Some(least), _, length) if length < least => {
                format!("needs at least {}", counted(least, "item"))
            }
            (_, Some(most), length) if length > most => format!("takes at most {}", counted(most, "item")),
            _ => return values.into_iter().collect(),
        };
        self.refuse(place.span, Problem::error(format!("{} {breach}", place.name)))
    }

    fn path(&mut self, written: &Scalar, span: &Span) -> Option<Value> {
        let (Paths::Resolve(home) | Paths::List(home)) = self.paths;
        if written.has_secret && home.fence.is_some() {
            return self.refuse(span, Problem::error("a secret cannot be part of a path"));
        }
        let path = home.resolve(written).map_or_else(|problem| self.refuse(span, problem), Some)?;
        let value = match self.paths {
            Paths::Resolve(_) => path.to_string_lossy().into(),
            Paths::List(_) => written.text.as_str().into(),
        };
        self.result.files.push((written.text.clone(), path));
        Some(value)
    }
}

/// Where nothing but a list will do, one item may stand for a list of one.
fn only_list<'a>(choices: &[&'a Value]) -> Option<&'a Value> {
    match choices.iter().filter(|choice| !schema::is_null(choice)).collect::<Vec<_>>()[..] {
        [list] if allows(list, "array") => Some(*list),
        _ => None,
    }
}

/// What to do, and then what the setting is for.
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
