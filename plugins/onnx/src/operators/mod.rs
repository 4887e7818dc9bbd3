//! The operators that can run, with the attributes that each understands.

mod convolution;
mod elementwise;
mod ensemble;
mod indexing;
mod linear;
mod matmul;
mod normalization;
mod preprocessing;
mod reduce;
mod resize;
mod scores;
mod shape;
mod svm;
mod trees;

use contextor_sdk::{Result, bail};
pub use elementwise::convert;
pub use indexing::concatenate;
pub use reduce::mean_squared_error;

use self::Planner::{Many, One};
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::Tensor;

/// Adds a node's steps to the program, and returns its outputs.
pub enum Planner {
    One(fn(&Node, &mut Builder) -> Result<Tensor>),
    Many(fn(&Node, &mut Builder) -> Result<Vec<Tensor>>),
}

pub fn plan(node: &Node, builder: &mut Builder) -> Result<Vec<Tensor>> {
    match find(node.operator()) {
        Some((_, One(planner))) => Ok(vec![planner(node, builder)?]),
        Some((_, Many(planner))) => planner(node, builder),
        None => bail!("the operator is not supported"),
    }
}

/// The names of the operator's attributes, between spaces, and its planner.
pub fn find(operator: &str) -> Option<(&'static str, Planner)> {
    standard(operator).or_else(|| machine_learning(operator))
}

fn standard(operator: &str) -> Option<(&'static str, Planner)> {
    Some(match operator {
        "Abs" | "Ceil" | "Cos" | "Erf" | "Exp" | "Floor" | "HardSwish" | "IsNaN" | "Log" | "Mish" | "Neg"
        | "Not" | "Reciprocal" | "Relu" | "Round" | "Sigmoid" | "Sign" | "Sin" | "Softplus" | "Softsign"
        | "Sqrt" | "Tanh" => ("", One(elementwise::unary)),
        "Celu" | "Elu" | "LeakyRelu" => ("alpha", One(elementwise::unary)),
        "Gelu" => ("approximate", One(elementwise::unary)),
        "HardSigmoid" => ("alpha beta", One(elementwise::unary)),
        "Selu" => ("alpha gamma", One(elementwise::unary)),
        "Add" | "And" | "Div" | "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "Mul"
        | "Or" | "Pow" | "PRelu" | "Sub" | "Xor" => ("", One(elementwise::binary)),
        "Max" | "Mean" | "Min" | "Sum" => ("", One(elementwise::variadic)),
        "Cast" => ("to saturate round_mode", One(elementwise::cast)),
        "CastLike" => ("saturate round_mode", One(elementwise::cast)),
        "Clip" => ("min max", One(elementwise::clip)),
        "Where" => ("", One(elementwise::choose)),

        "Constant" => {
            ("value value_float value_floats value_int value_ints value_strings", One(shape::constant))
        }
        "ConstantOfShape" => ("value", One(shape::constant_of_shape)),
        "Dropout" => ("ratio seed", One(shape::identity)),
        "Expand" => ("", One(shape::expand)),
        "Flatten" => ("axis", One(shape::flatten)),
        "Identity" => ("", One(shape::identity)),
        "Reshape" => ("allowzero", One(shape::reshape)),
        "Shape" => ("start end", One(shape::shape)),
        "Squeeze" => ("axes", One(shape::squeeze)),
        "Transpose" => ("perm", One(shape::transpose)),
        "Unsqueeze" => ("axes", One(shape::unsqueeze)),

        "Concat" => ("axis", One(indexing::concat)),
        "Gather" => ("axis", One(indexing::gather)),
        "Pad" => ("mode pads value", One(indexing::pad)),
        "Slice" => ("axes starts ends", One(indexing::slice)),
        "Split" => ("axis split num_outputs", Many(indexing::split)),
        "Tile" => ("", One(indexing::tile)),

        "ArgMax" | "ArgMin" => ("axis keepdims select_last_index", One(reduce::arg_extreme)),
        "GlobalAveragePool" | "GlobalMaxPool" => ("", One(reduce::global_pool)),
        "ReduceL1" | "ReduceL2" | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean" | "ReduceMin"
        | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => {
            ("axes keepdims noop_with_empty_axes", One(reduce::reduce))
        }

        "BatchNormalization" => ("epsilon momentum spatial training_mode", One(normalization::batch)),
        "LayerNormalization" => ("axis epsilon stash_type", One(normalization::layer)),
        "LogSoftmax" | "Softmax" => ("axis", One(normalization::softmax)),

        "Gemm" => ("alpha beta transA transB", One(matmul::gemm)),
        "MatMul" => ("", One(matmul::matmul)),
        "Conv" => ("auto_pad dilations group kernel_shape pads strides", One(convolution::conv)),
        "ConvTranspose" => (
            "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
            One(convolution::conv),
        ),
        "AveragePool" | "MaxPool" => (
            "auto_pad ceil_mode count_include_pad dilations kernel_shape pads storage_order strides",
            One(convolution::pool),
        ),
        "Resize" => (
            "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
             keep_aspect_ratio_policy mode nearest_mode",
            One(resize::resize),
        ),
        "Upsample" => ("mode", One(resize::resize)),
        _ => return None,
    })
}

fn machine_learning(operator: &str) -> Option<(&'static str, Planner)> {
    Some(match operator {
        "ArrayFeatureExtractor" => ("", One(indexing::extract_features)),
        "Binarizer" => ("threshold", One(preprocessing::binarizer)),
        "Imputer" => (
            "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
            One(preprocessing::imputer),
        ),
        "LabelEncoder" => (
            "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings \
             keys_tensor values_floats values_int64s values_strings values_tensor",
            One(preprocessing::label_encoder),
        ),
        "Normalizer" => ("norm", One(preprocessing::normalizer)),
        "OneHotEncoder" => ("cats_int64s cats_strings zeros", One(preprocessing::one_hot_encoder)),
        "Scaler" => ("offset scale", One(preprocessing::scaler)),
        "ZipMap" => ("classlabels_int64s classlabels_strings", One(scores::zip_map)),
        "LinearClassifier" => (
            "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
            Many(linear::classifier),
        ),
        "LinearRegressor" => ("coefficients intercepts post_transform targets", One(linear::regressor)),
        "SVMClassifier" => (
            "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a \
             prob_b rho support_vectors vectors_per_class",
            Many(svm::classifier),
        ),
        "SVMRegressor" => (
            "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
            One(svm::regressor),
        ),
        "TreeEnsembleClassifier" => (
            "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights \
             class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids nodes_featureids \
             nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids \
             nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform",
            Many(trees::classifier),
        ),
        "TreeEnsembleRegressor" => (
            "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids nodes_featureids \
             nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids \
             nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform target_ids \
             target_nodeids target_treeids target_weights target_weights_as_tensor",
            One(trees::regressor),
        ),
        _ => return None,
    })
}
