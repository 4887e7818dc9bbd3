//! Fits the node's fields, and a window of them, to the inputs that a model declares.

use std::collections::{BTreeMap, BTreeSet};

use contextor_sdk::{Error, Kind, Result, bail, params};

use crate::builder::Builder;
use crate::operators::convert;
use crate::proto;
use crate::tensor::{Element, Tensor, dimension};

const MAX_WINDOW_VALUES: usize = 1 << 16;

#[params]
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// `[N, steps, fields]`, as in Keras.
    ChannelsLast,
    /// `[N, fields, steps]`, as in PyTorch.
    ChannelsFirst,
}

/// What the topology says about the model's input.
#[derive(Default)]
pub struct Settings<'a> {
    pub fields: Vec<(&'a str, Kind)>,
    pub window: Option<usize>,
    pub layout: Option<Layout>,
}

pub struct Inputs<'a> {
    /// The fields of each of the window's rows, oldest first.
    pub window: Tensor,
    pub steps: usize,
    pub layout: Layout,
    pub tensors: BTreeMap<&'a str, Tensor>,
}

struct Declared<'a> {
    name: &'a str,
    element: Element,
    /// None where it is symbolic.
    dims: Vec<Option<usize>>,
    has_batch: bool,
}

impl<'a> Declared<'a> {
    fn new(info: &'a proto::ValueInfo) -> Result<Self> {
        let name = &*info.name;
        let Some(tensor) = info.value_type.as_ref().and_then(|it| it.tensor.as_ref()) else {
            bail!(
                "input `{name}` is not a tensor; export the model with an array or a DataFrame as its input"
            )
        };
        let mut dims = match &tensor.shape {
            Some(shape) => {
                (shape.dims.iter().map(|dim| (dim.size > 0).then(|| dimension(dim.size)).transpose()))
                    .collect::<Result<Vec<_>>>()?
            }
            None => vec![None, None],
        };
        let has_batch = match dims[..] {
            [] | [Some(2..)] => false,
            [Some(rows @ 2..), ..] => {
                bail!(
                    "input `{name}` takes {rows} rows at once; export it with a first dimension of None or 1"
                )
            }
            _ => true,
        };
        dims.drain(..usize::from(has_batch));
        Ok(Declared { name, element: Element::from_code(tensor.data_type.into())?, dims, has_batch })
    }

    fn describe(&self) -> String {
        let dims = self.dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string()));
        let dims = Vec::from_iter(self.has_batch.then(|| "N".into()).into_iter().chain(dims));
        format!("the model's input `{}` has shape [{}]", self.name, dims.join(", "))
    }

    fn shape(&self) -> Vec<usize> {
        self.has_batch.then_some(1).into_iter().chain(self.dims.iter().map(|dim| dim.unwrap_or(1))).collect()
    }

    fn width(&self) -> usize {
        self.shape().into_iter().fold(1, usize::saturating_mul)
    }

    fn feed(&self, values: &Tensor, fields: &[(&str, Kind)], builder: &mut Builder) -> Result<Tensor> {
        let (needed, kinds): (_, &[Kind]) = match self.element {
            Element::Text => ("text", &[Kind::Text]),
            Element::Int | Element::Bool => ("ints", &[Kind::Int, Kind::Bool]),
            Element::Float | Element::Double => ("numbers", &[Kind::Float, Kind::Int, Kind::Bool]),
        };
        if let Some((field, kind)) = fields.iter().find(|(_, kind)| !kinds.contains(kind)) {
            bail!("fields" => "field `{field}` is {kind}, but the model's input `{}` takes {needed}", self.name);
        }
        let values = values.reshaped(&self.shape())?;
        match self.element {
            Element::Text => Ok(values.retyped(Element::Text)),
            element => convert(builder, &values, element),
        }
    }

    /// Finds the window's length and layout, and fills in the symbolic dimensions.
    fn fit(&mut self, settings: &Settings) -> Result<(usize, Layout)> {
        let (count, described) = (settings.fields.len(), self.describe());
        let mut axes: Vec<usize> = (0..self.dims.len()).collect();
        while let Some(unit) = axes.iter().position(|at| self.dims[*at] == Some(1)).filter(|_| axes.len() > 2)
        {
            axes.remove(unit);
        }
        let [first, second] = axes[..] else {
            if axes.len() > 2 {
                bail!("{described}, but only a row or a window of rows can be given");
            }
            return self.fit_flat(settings);
        };
        let options = [(Layout::ChannelsLast, first, second), (Layout::ChannelsFirst, second, first)];
        let mut options = Vec::from(options);
        options.retain(|(.., fields)| self.dims[*fields].is_none_or(|size| size == count));
        if options.is_empty() {
            bail!("fields" => "{described}, but `fields` has {count}; list one field for each of its channels");
        }
        options.retain(|(layout, ..)| settings.layout.is_none_or(|given| given == *layout));
        if options.iter().any(|(.., fields)| self.dims[*fields].is_some()) {
            options.retain(|(.., fields)| self.dims[*fields].is_some());
        }
        let (layout, steps_axis, fields_axis) = match options[..] {
            [] => {
                bail!("layout" => "{described}, which does not have {count} channels there; leave out `layout`")
            }
            [option] => option,
            [option, ..] if self.width() == 1 && !self.dims.contains(&None) => option,
            _ => bail!(
                "{described}, so either axis could be time; set `layout` to `channels-last` or `channels-first`"
            ),
        };
        let steps = match (self.dims[steps_axis], settings.window) {
            (Some(steps), Some(given)) if steps != given => {
                bail!("window" => "{described}, so its window is {steps} rows; leave out `window`")
            }
            (Some(steps), _) | (_, Some(steps)) => steps,
            (None, None) => bail!("{described}, so it takes any number of rows; set `window`"),
        };
        (self.dims[steps_axis], self.dims[fields_axis]) = (Some(steps), Some(count));
        Ok((steps, layout))
    }

    fn fit_flat(&mut self, settings: &Settings) -> Result<(usize, Layout)> {
        let (count, steps) = (settings.fields.len(), settings.window.unwrap_or(1));
        let given = count.saturating_mul(steps);
        if let [unknown @ None] = &mut self.dims[..] {
            *unknown = Some(given);
        }
        let (width, described) = (self.width(), self.describe());
        match settings.window {
            _ if width == given => Ok((steps, settings.layout.unwrap_or(Layout::ChannelsLast))),
            Some(_) => {
                bail!("window" => "{described}, but {steps} rows of {count} fields are {given} values")
            }
            None => {
                let or_window = (width % count == 0).then(|| format!(", or set `window: {}`", width / count));
                let cure = format!("list the fields that it was trained on{}", or_window.unwrap_or_default());
                bail!("fields" => "{described}, so it takes {width} values, but `fields` has {count}; {cure}")
            }
        }
    }
}

pub fn bind<'a>(graph: &'a proto::Graph, settings: &Settings, builder: &mut Builder) -> Result<Inputs<'a>> {
    let weights: BTreeSet<_> = graph.initializers.iter().map(|tensor| &tensor.name).collect();
    let declared = graph.inputs.iter().filter(|input| !weights.contains(&input.name));
    match &mut declared.map(Declared::new).collect::<Result<Vec<_>>>()?[..] {
        [] => bail!("the model has no input"),
        [only] => bind_one(only, settings, builder),
        several => bind_several(several, settings, builder),
    }
}

fn bind_one<'a>(input: &mut Declared<'a>, settings: &Settings, builder: &mut Builder) -> Result<Inputs<'a>> {
    let ((steps, layout), count) = (input.fit(settings)?, settings.fields.len());
    if steps.saturating_mul(count) > MAX_WINDOW_VALUES {
        bail!("{steps} rows of {count} fields are over the limit of {MAX_WINDOW_VALUES} values in a window");
    }
    if steps > 1 && input.element == Element::Text {
        bail!("input `{}` is text, but a window holds only numbers", input.name);
    }
    let window = Builder::input(steps * count);
    let values = match layout {
        Layout::ChannelsLast => window.clone(),
        Layout::ChannelsFirst => builder.transpose(&window.reshaped(&[steps, count])?, &[1, 0])?,
    };
    let tensors = [(input.name, input.feed(&values, &settings.fields, builder)?)].into();
    Ok(Inputs { window, steps, layout, tensors })
}

fn bind_several<'a>(
    inputs: &[Declared<'a>],
    settings: &Settings,
    builder: &mut Builder,
) -> Result<Inputs<'a>> {
    let fields = &settings.fields;
    let names = Vec::from_iter(inputs.iter().map(|input| input.name)).join("`, `");
    if settings.window.is_some_and(|steps| steps > 1) {
        bail!("window" => "a window needs a model with one input, but this one has `{names}`");
    }
    let width = inputs.iter().map(Declared::width).fold(0, usize::saturating_add);
    if width != fields.len() {
        bail!("fields" => "the model's inputs `{names}` take {width} values, but `fields` has {}", fields.len());
    }
    // skl2onnx spells a column's name as an identifier.
    let plain = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric(), "_");
    let named = |input: &Declared| {
        let exact = fields.iter().position(|(field, _)| *field == input.name);
        exact.or_else(|| fields.iter().position(|(field, _)| plain(field) == input.name))
    };
    let by_name: Option<Vec<usize>> = inputs.iter().map(named).collect();
    let by_name = by_name.filter(|_| inputs.len() == width);
    let (window, mut tensors, mut next) = (Builder::input(width), BTreeMap::new(), 0);
    for (position, input) in inputs.iter().enumerate() {
        let first = by_name.as_ref().map_or(next, |found| found[position]);
        if named(input).is_some_and(|own| own != first) {
            let problem = format!(
                "only some fields are named like the model's inputs, and `{}` is out of place",
                input.name
            );
            return Err(Error::new(format!("{problem}; list them in the order `{names}`")).about("fields"));
        }
        let values = builder.take(&window, 0, input.width(), &|at| first + at)?;
        tensors.insert(input.name, input.feed(&values, &fields[first..][..input.width()], builder)?);
        next += input.width();
    }
    Ok(Inputs { window, steps: 1, layout: Layout::ChannelsLast, tensors })
}
