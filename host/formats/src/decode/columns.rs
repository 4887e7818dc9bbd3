//! Finds fields among the columns of an Arrow schema, for the formats that bring their own types.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::{DataType, Fields, Schema};
use contextor_model::{Kind, Problem};

use super::layout::Input;
use super::table::ColumnNames;
use crate::field::Rule;
use crate::field::convert::kind_of;

/// A column that is not a struct. Each member of a struct counts as a column.
pub struct Leaf {
    /// The names of the structs around the column, then its own name.
    pub path: Vec<String>,
    /// The index in the schema of the column, or of the outermost struct around it.
    pub root: usize,
    /// None if no field can hold the column's type.
    pub kind: Option<Kind>,
}

impl Leaf {
    pub fn all_of(schema: &Schema) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        collect(schema.fields(), None, &mut leaves);
        leaves
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// Returns the column's values, given the array of its root. A value is null where a struct around it is null.
    pub fn array(&self, root: &ArrayRef) -> Option<ArrayRef> {
        self.path[1..].iter().try_fold(root.clone(), |array, name| {
            let member = array.as_struct_opt()?.column_by_name(name)?;
            let absent: BooleanArray = (0..array.len()).map(|row| array.is_null(row)).collect();
            arrow_select::nullif::nullif(member, &absent).ok()
        })
    }
}

fn collect(fields: &Fields, parent: Option<&Leaf>, leaves: &mut Vec<Leaf>) {
    for (index, field) in fields.iter().enumerate() {
        let (mut path, root) =
            parent.map_or((Vec::new(), index), |parent| (parent.path.clone(), parent.root));
        path.push(field.name().clone());
        let leaf = Leaf { path, root, kind: kind_of(field.data_type()) };
        match field.data_type() {
            DataType::Struct(members) => collect(members, Some(&leaf), leaves),
            _ => leaves.push(leaf),
        }
    }
}

/// Returns each rule's inputs. An [`Input::Array`] holds an index into `leaves`.
pub fn bind(leaves: &[Leaf], rules: &[Rule]) -> Result<Vec<Vec<Input>>, Vec<Problem>> {
    let (mut inputs, _) = ColumnNames::from_header(leaves.iter().map(Leaf::name).collect()).bind(rules)?;
    let mut problems = Vec::new();
    for (rule, inputs) in rules.iter().zip(&mut inputs) {
        let mut is_readable = true;
        for input in inputs {
            if let Input::Cell(leaf) = *input {
                *input = Input::Array(leaf);
                is_readable &= leaves[leaf].kind.is_some();
            }
        }
        if !is_readable {
            let message =
                format!("`{}` reads a list, a map or another type that no field can hold", rule.name);
            problems.push(rule.blame(Problem::error(message).cure("Leave the field out.")));
        }
    }
    if problems.is_empty() { Ok(inputs) } else { Err(problems) }
}
