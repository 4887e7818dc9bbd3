//! Loads a schema, and finds the message's type in it.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use contextor_model::Problem;
use contextor_model::wording::quoted_list;
use prost_reflect::{DescriptorPool, MessageDescriptor};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use regex::Regex;

use crate::limits::{MIB, SCHEMA_BYTES};

/// The parser recurses for each level of nesting, of which a schema within its limit can have hundreds of thousands.
const MAX_NESTING: usize = 100;

pub fn load(schema: &str, message: Option<&str>) -> Result<MessageDescriptor, Problem> {
    let path = Path::new(schema);
    let (pool, own) =
        if path.extension().is_some_and(|it| it == "proto") { compile(path) } else { descriptor_set(path) }
            .map_err(|problem| problem.at(["schema"]))?;
    let is_own =
        |it: &MessageDescriptor| !it.is_map_entry() && !it.full_name().starts_with("google.protobuf.");
    let all: Vec<MessageDescriptor> = pool.all_messages().filter(is_own).collect();
    let found: Vec<&MessageDescriptor> = match message {
        Some(name) if all.iter().any(|it| it.full_name() == name) => {
            all.iter().filter(|it| it.full_name() == name).collect()
        }
        Some(name) => all.iter().filter(|it| it.name() == name).collect(),
        None => {
            let held = |outer: MessageDescriptor| {
                let inner: Vec<_> =
                    outer.fields().filter_map(|field| field.kind().as_message().cloned()).collect();
                inner
                    .into_iter()
                    .filter(move |inner| *inner != outer)
                    .map(|inner| inner.full_name().to_owned())
            };
            let held: HashSet<String> = pool.all_messages().flat_map(held).collect();
            let is_in_file =
                |it: &MessageDescriptor| own.as_deref().is_none_or(|own| it.parent_file().name() == own);
            all.iter().filter(|it| is_in_file(it) && !held.contains(it.full_name())).collect()
        }
    };
    if let [only] = found[..] {
        return Ok(only.clone());
    }
    let known = format!("Set `message` to one of {}.", quoted_list(all.iter().map(|it| it.full_name())));
    Err(match message {
        Some(name) => {
            Problem::error(format!("the schema has no single message `{name}`")).cure(known).at(["message"])
        }
        None => Problem::error("the schema leaves open which message to use").cure(known).at(["schema"]),
    })
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::error(format!("cannot read the schema `{}`: {error}", path.display())).cure("Check its path.")
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(SCHEMA_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > SCHEMA_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", SCHEMA_BYTES / MIB)));
    }
    Ok(bytes)
}

fn descriptor_set(path: &Path) -> Result<(DescriptorPool, Option<String>), Problem> {
    let bytes = read(path).map_err(|error| unreadable(path, &error))?;
    // The well-known types are at hand even if the set was made without its imports.
    let mut pool = DescriptorPool::global();
    pool.decode_file_descriptor_set(&bytes[..]).map_err(|error| {
        Problem::error(format!("`{}` is not a descriptor set: {error}", path.display())).cure(
            "Name a file that ends in `.proto`, or one from `protoc --include_imports --descriptor_set_out`.",
        )
    })?;
    Ok((pool, None))
}

/// Returns the types, and the name that the file has among its imports.
fn compile(path: &Path) -> Result<(DescriptorPool, Option<String>), Problem> {
    path.metadata().map_err(|error| unreadable(path, &error))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut resolver = ChainFileResolver::new();
    resolver.add(GoogleFileResolver::new());
    resolver.add(Folder(path.parent().unwrap_or(path).into()));
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    compiler.open_file(&name).map_err(|error| {
        // Only the `Debug` form has the file and the line.
        Problem::error(format!("the schema is not valid: {error:?}")).cure(
            "Mend it. A file that it imports must be in its folder or below; otherwise name a descriptor set.",
        )
    })?;
    Ok((compiler.descriptor_pool(), Some(name)))
}

/// Finds `.proto` files in a folder and below it, and nowhere else, so that a hosted topology stays in its workspace.
struct Folder(PathBuf);

impl FileResolver for Folder {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let parts: Vec<Component> = Path::new(name).components().collect();
        let is_inside =
            name.ends_with(".proto") && parts.iter().all(|part| matches!(part, Component::Normal(_)));
        // An import is named from the project's root, as `plant/v1/common.proto` is in the folder `plant/v1`.
        let below = |shared: usize| {
            let is_shared = self.0.ends_with(parts[..shared].iter().collect::<PathBuf>());
            is_shared
                .then(|| self.0.join(parts[shared..].iter().collect::<PathBuf>()))
                .filter(|it| it.is_file())
        };
        let path = (0..parts.len())
            .filter(|_| is_inside)
            .find_map(below)
            .ok_or_else(|| protox::Error::file_not_found(name))?;
        let source = read(&path).map_err(protox::Error::new)?;
        // Comments may be in any encoding.
        let source = String::from_utf8_lossy(&source);
        if nesting(&source) > MAX_NESTING {
            return Err(protox::Error::new(io::Error::other(format!(
                "`{name}` is nested deeper than the limit of {MAX_NESTING}"
            ))));
        }
        File::from_source(name, source.trim_start_matches('\u{feff}'))
    }
}

/// Returns the greatest depth of brackets outside comments and strings.
fn nesting(source: &str) -> usize {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\[\]{}<>]"#)
            .expect("the pattern is valid")
    });
    let depths = TOKEN.find_iter(source).scan(0_usize, |depth, token| {
        match token.as_str() {
            "{" | "[" | "<" => *depth += 1,
            "}" | "]" | ">" => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
