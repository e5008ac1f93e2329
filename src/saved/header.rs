//! The header of a saved file, frozen. Nothing here follows the model's own types: a field is
//! never renamed or removed, and one that a later version adds has a default for the earlier files.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::formula::Formula;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// Whatever the caller keeps beside the model.
    pub attachment: String,
    pub settings: Settings,
    pub schema: Option<Schema>,
    pub rows: u64,
    pub state: Option<State>,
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
    pub dropped: u64,
    pub log_weights: f64,
    pub has_idle_groups: bool,
    // Since version 3.
    #[serde(default)]
    pub traced: u64,
    #[serde(default)]
    pub gaps: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Ages {
    pub decays: f64,
    pub squared_decays: f64,
    pub newest: [f64; 2],
    pub log_scales: [f64; 2],
    pub dated: bool,
    pub weighted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Meat {
    pub clusters: Vec<usize>,
    pub parameters: usize,
    pub lone: Vec<Vec<(usize, f64)>>,
    pub confined: Vec<Vec<(usize, f64)>>,
    // Since version 3.
    /// The count of times, and the lags.
    #[serde(default)]
    pub panel: Option<[usize; 2]>,
    #[serde(default)]
    pub clustered_by: Vec<String>,
    #[serde(default)]
    pub unsaved: Vec<Vec<(usize, f64)>>,
    #[serde(default)]
    pub eliminated: Vec<usize>,
    #[serde(default)]
    pub jumps: Vec<Vec<Vec<(usize, f64)>>>,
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
    #[serde(default)]
    pub kinds: Vec<Kind>,
    /// Since version 3.
    #[serde(default)]
    pub zones: Vec<Option<bool>>,
    /// Since version 3.
    #[serde(default)]
    pub origin: Option<Box<Origin>>,
}

#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub inputs: Schema,
    pub formula: Option<Formula>,
    pub profiles: Vec<Profile>,
    pub can_fill: bool,
    pub weight: f64,
    pub weight_exponent: i32,
    /// Each spline's bounds, with its knots between them.
    pub breaks: Vec<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub shares: Vec<f64>,
    pub mean: f64,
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
        levels: Vec<CompactString>,
        order: Order,
        are_numbers: bool,
        has_numbers: bool,
        is_text: bool,
        // Since version 3.
        #[serde(default)]
        has_flags: bool,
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
        checksum: u32,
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
    pub heaviest: f64,
    pub epsilons: Vec<f64>,
    pub nonzero: Vec<bool>,
    /// Since version 3.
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
    #[serde(default)]
    pub leaks: Vec<usize>,
    #[serde(default)]
    pub anchored: bool,
    #[serde(default)]
    pub r2: Vec<Option<f64>>,
    #[serde(default)]
    pub path: Option<Path>,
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
    pub of_levels: [Vec<u32>; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Path {
    pub alphas: usize,
    pub folds: usize,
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
