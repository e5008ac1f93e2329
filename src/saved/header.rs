//! The header of a saved file, frozen. Nothing here follows the model's own types: a field is
//! never renamed or removed, and one that a later version adds has a default for the earlier files.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::formula::Formula;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// Whatever the caller keeps beside the model. Python keeps JSON of its current settings, its routing
    /// requests and whether its answer has been read. Other types are tagged, as in `{"tuple": […]}`.
    pub attachment: String,
    /// Those of the fit, as checked.
    pub settings: Settings,
    /// Null before a fit.
    pub schema: Option<Schema>,
    /// The rows that counted.
    pub rows: u64,
    pub state: Option<State>,
    /// Null if there is no answer yet.
    pub fit: Option<Fit>,
    /// The length of the loss history.
    pub losses: usize,
    /// Since version 2: each fold's rows and state, unless it has none.
    #[serde(default)]
    pub folds: Vec<Option<(u64, State)>>,
    /// Since version 2: the seed of the folds' deal, and whether it was of groups.
    #[serde(default)]
    pub deal: (u64, bool),
    /// In version 2 alone: if the state keeps its levels apart, the number of their links.
    #[serde(default)]
    pub links: Option<usize>,
    /// Since version 2.
    #[serde(default)]
    pub census: Option<Census>,
    /// Since version 2: for errors other than classical ones.
    #[serde(default)]
    pub meat: Option<Meat>,
    /// For each target of a robust or quantile fit, the sums of its working fit. Since version 3.
    #[serde(default)]
    pub working: Vec<Option<(State, Option<Meat>)>>,
    /// With a half-life, the state under the squared decays too. Since version 3.
    #[serde(default)]
    pub memory: Option<(Ages, State)>,
    /// Since version 3.
    #[serde(default)]
    pub calibration: Option<Calibration>,
}

#[derive(Serialize, Deserialize)]
pub struct Calibration {
    pub rows: usize,
    pub weighted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Census {
    /// The rows with a gap.
    pub dropped: u64,
    /// The sum of the weights' logarithms.
    pub log_weights: f64,
    pub has_idle_groups: bool,
    // Since version 3.
    #[serde(default)]
    pub traced: u64,
    /// Each column's count of them, among `traced` of the dropped rows.
    #[serde(default)]
    pub gaps: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Ages {
    /// The sum of the rows' decays.
    pub decays: f64,
    pub squared_decays: f64,
    /// That row's date in days, or its place as counted from the next row, in two words.
    pub newest: [f64; 2],
    /// The powers of 2 by which the two states' weights exceed the rows'.
    pub log_scales: [f64; 2],
    pub dated: bool,
    pub weighted: bool,
}

/// A move is a list of (coefficient, step), with the intercept at 0.
#[derive(Serialize, Deserialize)]
pub struct Meat {
    /// Their count in each way.
    pub clusters: Vec<usize>,
    /// The count for the small-sample factor.
    pub parameters: usize,
    /// The moves that have no error, because one row decides them.
    pub lone: Vec<Vec<(usize, f64)>>,
    /// Those that one cluster decides.
    pub confined: Vec<Vec<(usize, f64)>>,
    // Since version 3.
    /// The count of times, and the lags.
    #[serde(default)]
    pub panel: Option<[usize; 2]>,
    #[serde(default)]
    pub clustered_by: Vec<String>,
    /// Those whose sums an earlier version did not keep.
    #[serde(default)]
    pub unsaved: Vec<Vec<(usize, f64)>>,
    /// The categories whose effects are out of the scores.
    #[serde(default)]
    pub eliminated: Vec<usize>,
    /// For each target, the moves from leaving out a far row.
    #[serde(default)]
    pub jumps: Vec<Vec<Vec<(usize, f64)>>>,
    /// The rows that are alone in a level, which the factor leaves out.
    #[serde(default)]
    pub singletons: u64,
    #[serde(default)]
    pub without_effects: Vec<String>,
    /// Each F, with its degrees of freedom.
    #[serde(default)]
    pub first_stage: Vec<(Option<f64>, usize, u64)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cov {
    #[default]
    Classical,
    Hc1,
    Hc3,
    Cluster,
    Hac,
    Dk,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub solver: Solver,
    pub learning_rate: Option<f64>,
    pub max_iter: Option<usize>,
    pub tol: Tolerance,
    pub patience: Option<usize>,
    pub init: Init,
    pub batch_size: usize,
    pub random_state: Option<u64>,
    pub fit_intercept: bool,
    pub alpha: Vec<f64>,
    pub l1_ratio: f64,
    pub positive: bool,
    pub loss: Loss,
    pub missing: Missing,
    pub n_jobs: Option<i64>,
    // Since version 2.
    #[serde(default)]
    pub categorical: Vec<Label>,
    #[serde(default)]
    pub choice: Option<Choice>,
    #[serde(default = "five_folds")]
    pub cv: Option<usize>,
    #[serde(default)]
    pub standardize: Option<bool>,
    #[serde(default)]
    pub cov: Cov,
    #[serde(default)]
    pub lags: Option<usize>,
    /// Since version 3.
    #[serde(default)]
    pub formula: Option<String>,
    #[serde(default)]
    pub quantiles: Option<Quantiles>,
    /// Since version 3.
    #[serde(default)]
    pub halflife: Option<Halflife>,
    /// Since version 3.
    #[serde(default)]
    pub bounds: Option<Bounds>,
    /// Since version 3.
    #[serde(default)]
    pub sum_to: Option<f64>,
}

/// Each pair is the low side and the high one, with null for one that is open.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bounds {
    Shared([Option<f64>; 2]),
    Named(BTreeMap<String, [Option<f64>; 2]>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Halflife {
    Rows(f64),
    Days(f64),
}

#[allow(clippy::unnecessary_wraps)] // The field's type.
fn five_folds() -> Option<usize> {
    Some(5)
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Lowest,
    WithinOneError,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    Auto,
    Gd,
    Momentum,
    Sgd,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tolerance {
    Auto,
    Off,
    Given(f64),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Init {
    Zeros,
    Random,
    Constant(f64),
    /// Either part holds one target's values, shared by all, or every target's in turn.
    Given {
        coef: Vec<f64>,
        intercept: Vec<f64>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    Squared,
    Huber,
    /// Since version 3.
    Quantile,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantiles {
    One(f64),
    Listed(Vec<f64>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    Raise,
    Drop,
    /// Since version 3.
    Fill,
}

#[derive(Serialize, Deserialize)]
pub struct Schema {
    pub features: usize,
    pub targets: usize,
    pub feature_names: Option<Vec<Label>>,
    pub target_names: Option<Vec<Label>>,
    pub flat_target: bool,
    // Since version 2.
    /// Empty if every feature is a number.
    #[serde(default)]
    pub kinds: Vec<Kind>,
    /// Since version 3: whether each feature's dates have a time zone, where that is known.
    #[serde(default)]
    pub zones: Vec<Option<bool>>,
    /// Since version 3: with a formula or filled gaps.
    #[serde(default)]
    pub transform: Option<Box<Transform>>,
}

#[derive(Serialize, Deserialize)]
pub struct Transform {
    /// The caller's own columns. Only the categories in products list their levels.
    pub inputs: Schema,
    /// Its inputs, its variables as postfix programs, and its terms.
    pub formula: Option<Formula>,
    /// One for each input.
    pub profiles: Vec<Profile>,
    pub can_fill: bool,
    /// What the profiles' shares are shares of, in units of 2 to the power `weight_exponent`.
    pub weight: f64,
    pub weight_exponent: i32,
    /// Each spline's bounds, with its knots between them.
    pub breaks: Vec<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    /// Each level's share of the weight.
    pub shares: Vec<f64>,
    pub mean: f64,
    /// The share of the weight that has a value. Like `mean`, it is kept only if `can_fill`.
    pub observed: f64,
    pub has_gaps: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Number,
    Date,
    Duration,
    Category {
        /// As text, and in order.
        levels: Vec<CompactString>,
        order: Order,
        /// Whether all the levels came as numbers.
        are_numbers: bool,
        /// Whether any did.
        has_numbers: bool,
        /// Whether only its being text made it a category.
        is_text: bool,
        // Since version 3.
        /// Whether any came as booleans.
        #[serde(default)]
        has_flags: bool,
        /// Without this, a long label is also sought under its nearest float.
        #[serde(default)]
        are_exact: bool,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Sorted,
    Declared(Vec<CompactString>),
    /// Since version 3.
    Abridged {
        /// The CRC-32 of the whole declared list, some of whose levels never occurred.
        checksum: u32,
        /// Where those that did occur stand in it.
        places: Vec<(usize, CompactString)>,
    },
    Disputed,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Label {
    Name(String),
    /// Since version 2.
    Number(i64),
}

#[derive(Serialize, Deserialize)]
pub struct State {
    pub weighted: bool,
    pub weight_exponent: i32,
    /// The largest weight.
    pub heaviest: f64,
    /// The rounding of each column's dtype.
    pub epsilons: Vec<f64>,
    pub nonzero: Vec<bool>,
    /// Since version 3: how many pairs of levels share a row.
    #[serde(default)]
    pub links: usize,
}

#[derive(Serialize, Deserialize)]
#[allow(clippy::struct_excessive_bools)] // Each holds with or without the others.
pub struct Fit {
    pub stop_reason: StopReason,
    pub converged: bool,
    pub distance: f64,
    pub tol: f64,
    pub fell_short: bool,
    pub rank: Option<usize>,
    pub unidentified: Vec<usize>,
    pub scales: Vec<f64>,
    // Since version 2.
    /// The features that are also targets.
    #[serde(default)]
    pub leaks: Vec<usize>,
    #[serde(default)]
    pub anchored: bool,
    /// For a fit without errors.
    #[serde(default)]
    pub r2: Vec<Option<f64>>,
    #[serde(default)]
    pub path: Option<Path>,
    /// The eliminated effects that are not identified.
    #[serde(default)]
    pub spare_levels: usize,
    /// Since version 3, for a model without a state.
    #[serde(default)]
    pub sets: Vec<Sets>,
    /// Since version 3. With a category there always are means.
    #[serde(default)]
    pub has_means: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Sets {
    pub categories: [usize; 2],
    /// The connected set of each level, for two categories that are not all linked.
    pub of_levels: [Vec<u32>; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Path {
    pub alphas: usize,
    pub folds: usize,
    /// The chosen alpha's place.
    pub best: usize,
    #[serde(default)]
    pub unconverged: usize,
    /// Since version 3.
    #[serde(default)]
    pub has_spreads: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Converged,
    MaxIter,
    Patience,
}
