//! How plugins that put several inputs side by side choose and name their fields.

use contextor_sdk::{Added, Any, Field, Kind, Result, Setup, Table};

/// An input's name as the start of a field's: `hot.rest` becomes `hot_rest`.
pub fn prefix(setup: &Setup, input: usize) -> String {
    setup.inputs()[input].name.replace('.', "_")
}

/// Whether to keep the bounds of the windows that an input's rows came out of.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlierBounds {
    Keep,
    Drop,
}

/// Reads an input's fields but for the key's, which all inputs share.
pub fn read_own_fields(setup: &mut Setup, input: usize, bounds: EarlierBounds) -> Result<Vec<Field<Any>>> {
    let is_noise =
        |name: &str| bounds == EarlierBounds::Drop && matches!(name, "window_start" | "window_end");
    let names = setup.inputs()[input].fields.iter().map(|field| field.name.clone());
    let own: Vec<_> = names.filter(|name| !setup.is_key(name) && !is_noise(name)).collect();
    own.iter().map(|name| setup.read_from(input, name)).collect()
}

/// One input's fields, each with its place in the output.
pub type Prefixed = Vec<(Field<Any>, Added<Any>)>;

/// Adds every input's own fields as `<input>_<field>`, with the type that `kind` makes of theirs.
pub fn add_all(
    setup: &mut Setup,
    bounds: EarlierBounds,
    kind: impl Fn(Kind) -> Kind,
) -> Result<Vec<Prefixed>> {
    setup.separate_inputs();
    let inputs = 0..setup.inputs().len();
    let add_input = |input| {
        let (prefix, fields) = (prefix(setup, input), read_own_fields(setup, input, bounds)?);
        let add = |field: Field<Any>| {
            let added =
                setup.add_as(Table::default(), &format!("{prefix}_{}", field.name()), kind(field.kind()));
            (field, added)
        };
        Ok(fields.into_iter().map(add).collect())
    };
    inputs.map(add_input).collect()
}
