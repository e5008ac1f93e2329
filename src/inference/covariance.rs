//! The classical covariance of a fit, as a way to whiten its columns.
//!
//! The conventions are those of R's `lm`. Weights are precisions, in the state's own unit.

use std::sync::{Arc, OnceLock};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use crate::error::{Error, Result, require_memory};
use crate::kernels::{PaddedRows, TwoWord, TwoWordVec, Workers};
use crate::solve::{
    Dependence, Elimination, Factored, Gram, Inverse, LEAST_SIGNAL, Leverage, Line, MOST_DENSE,
    Member, Reduction, Roles,
};
use crate::state::{Column, Memory, Moments, RESOLUTION, State};

/// Below this share of y's squares, what a fit leaves is the rounding of two words.
pub const NO_RESIDUAL: f64 = 1e-31;

/// A sparse vector, in the order of its places.
pub type Entries = Vec<(usize, f64)>;

pub struct Covariance {
    pub reduction: Arc<Reduction>,
    factored: Arc<Factored>,
    pub inverse: Inverse,
    /// Whether the eliminated levels are few enough to have errors of their own.
    pub lists_levels: bool,
    pub df_resid: u64,
    /// The same before any rounding, which only a `memory` needs.
    pub exact_df: f64,
    pub memory: Option<Arc<Memory>>,
    /// The weighted means of the kept columns and then the targets.
    pub means: TwoWordVec,
    /// Their squared deviations from those, with any effects still in.
    pub squares: Vec<f64>,
    /// The directions that the data say nothing about, each with the noise in one row's step along it.
    pub(super) null_vectors: Vec<(Entries, f64)>,
    /// One that stands for all of those among the eliminated levels.
    pub(super) level_null_vector: Option<Vec<f64>>,
    pub baseline: Baseline,
    optima: Vec<OnceLock<Optimum>>,
    level_leverage: OnceLock<Option<Leverage>>,
    level_inverse: OnceLock<Inverse>,
    whitened_means: OnceLock<Vec<f64>>,
    pub(super) taken_by_levels: OnceLock<PaddedRows>,
    pub(super) whitened_middle: OnceLock<WhitenedMiddle>,
}

/// Under a `memory`'s squared decays, the whitened entries' products with each other, and with each level.
pub(super) struct WhitenedMiddle {
    pub among: Mat<f64>,
    pub across: Mat<f64>,
}

/// The prediction at the centre for every eliminated category's first level. It is independent of
/// the kept coefficients, and takes the constant's place beside them.
pub struct Baseline {
    pub levels: Entries,
    /// A row's pull on it is the sum of these over its levels, times its share of the weight.
    pub pulls: Vec<f64>,
    /// Its classical error for a sigma of 1, or 0 if the fit has no constant.
    pub unit_error: f64,
}

/// One target's exact fit, with 0 for dependent columns. The statistics are its own: a descent
/// within its `tol` can still be many standard errors away.
pub struct Optimum {
    pub coef: TwoWordVec,
    /// The sums of squares that the kept columns explain, and that they leave.
    pub explained: f64,
    pub left: f64,
    /// Empty unless it is imposed. Its residuals then lack these multiples of the first targets'.
    pub less: Vec<f64>,
    effects: OnceLock<TwoWordVec>,
}

impl Covariance {
    /// With a ridge in `factored`, the coefficients are the ridge's and the errors mean nothing.
    pub fn new(
        reduction: Arc<Reduction>,
        factored: Arc<Factored>,
        lists_levels: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let state = &reduction.state;
        let gram = &factored.gram;
        require_memory(Moments::working_bytes(gram.size(), gram.size(), 0))?;
        let dependence = &factored.factor.dependence;
        let targets = (state.numbers.features()..state.numbers.columns()).map(Column::Number);
        let columns: Vec<_> = reduction.columns().chain(targets).collect();
        let constant = dependence.constant.iter().map(|&j| (vec![(j, 1.0)], gram.rounding[j].own));
        let relations = dependence.relations.iter().enumerate();
        let related = relations.map(|(i, own)| (dependence.null_vector(i).collect(), own.noise));
        let per_row = |(vector, noise): (Entries, f64)| (vector, noise / gram.weight.hi.sqrt());
        let network = reduction.elimination.as_ref().map(|elimination| &elimination.network);
        let df_resid = gram.residual_df(dependence.rank());
        Ok(Self {
            inverse: factored.factor.inverse(factored.system(), workers)?,
            lists_levels,
            df_resid,
            exact_df: df_resid as f64,
            memory: None,
            means: columns.iter().map(|&column| state.mean(column)).collect(),
            squares: columns.iter().map(|&column| state.squares(column)).collect(),
            null_vectors: constant.chain(related).map(per_row).collect(),
            level_null_vector: network.map_or(Ok(None), |own| own.generic_null_vector(workers))?,
            baseline: Baseline::new(&reduction, gram, workers)?,
            optima: (0..state.targets()).map(|_| OnceLock::new()).collect(),
            level_leverage: OnceLock::new(),
            level_inverse: OnceLock::new(),
            whitened_means: OnceLock::new(),
            taken_by_levels: OnceLock::new(),
            whitened_middle: OnceLock::new(),
            reduction,
            factored,
        })
    }

    pub fn of_state(
        state: Arc<State>,
        roles: Roles,
        lists_levels: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let (reduction, gram) = Reduction::new(state, roles, &[], workers)?;
        let factored = Factored::plain(gram, workers)?;
        Self::new(Arc::new(reduction), Arc::new(factored), lists_levels, workers)
    }

    /// Whether the caller gave weights.
    pub fn is_weighted(&self) -> bool {
        self.memory.as_ref().map_or(self.state().numbers.weighted, |own| own.ages.is_weighted)
    }

    /// What turns `sigma` into that of a row to which the caller gives a weight of 1.
    pub fn sigma_unit(&self) -> f64 {
        let of_memory = |Memory { ages, .. }: &Memory| {
            (-ages.log_scales[0] / 2.0).exp2() / ages.decays.typical().sqrt()
        };
        2f64.powi(self.state().numbers.weight_exponent / 2)
            * self.memory.as_deref().map_or(1.0, of_memory)
    }

    pub fn gram(&self) -> &Gram {
        &self.factored.gram
    }

    pub fn dependence(&self) -> &Dependence {
        &self.factored.factor.dependence
    }

    pub fn state(&self) -> &State {
        &self.reduction.state
    }

    pub fn roles(&self) -> &Roles {
        &self.reduction.roles
    }

    pub fn elimination(&self) -> Option<&Elimination> {
        self.reduction.elimination.as_ref()
    }

    /// The eliminated categories, with the largest first.
    pub fn members(&self) -> &[Member] {
        self.elimination().map_or(&[], |own| &own.network.members)
    }

    /// Whether some coefficients have errors that take more than the factored system.
    pub fn has_listed_levels(&self) -> bool {
        self.lists_levels && self.elimination().is_some()
    }

    /// The number of identified parameters, with the intercept and any eliminated levels.
    pub fn parameters(&self) -> usize {
        let constant = usize::from(self.gram().is_centred);
        self.inverse.rank() + self.elimination().map_or(constant, |own| own.network.rank)
    }

    /// Whether products in float64 keep ten digits through the inverse.
    pub fn is_well_conditioned(&self) -> bool {
        self.keeps_digits_of(1.0)
    }

    /// The same for a variance that is only this share of the classical one.
    pub fn keeps_digits_of(&self, share: f64) -> bool {
        const MOST_INFLATION: f64 = 1e5;

        let inflation = |(place, &j): (usize, &usize)| {
            (self.inverse.root_variance(place) * self.gram().norm(j)).powi(2)
        };
        self.inverse.basis.iter().enumerate().map(inflation).sum::<f64>() <= MOST_INFLATION * share
    }

    /// The eliminated levels' part of a leverage, if there are any and it can be worked out.
    pub fn level_leverage(&self, workers: &Workers) -> Result<Option<&Leverage>> {
        if let (Some(elimination), None) = (self.elimination(), self.level_leverage.get()) {
            drop(self.level_leverage.set(elimination.network.leverage(workers)?));
        }
        Ok(self.level_leverage.get().and_then(Option::as_ref))
    }

    pub fn require_leverage(&self, what: &'static str, workers: &Workers) -> Result<()> {
        if self.elimination().is_none() || self.level_leverage(workers)?.is_some() {
            return Ok(());
        }
        let reason = format!(
            "it needs each row's leverage, which is worked out only if the categories other than the \
             largest have at most {MOST_DENSE} levels between them. The errors of summary() need \
             none with cov=\"classical\", \"HC1\" or \"cluster\""
        );
        Err(Error::unavailable(what, reason))
    }

    /// What whitens the dummies of listed levels. It costs the cube of their number, so it waits
    /// until their own errors are read.
    pub fn level_inverse(&self, workers: &Workers) -> Result<Option<&Inverse>> {
        let Some(elimination) = self.elimination().filter(|_| self.lists_levels) else {
            return Ok(None);
        };
        if self.level_inverse.get().is_none() {
            let columns: Vec<_> = (0..self.state().levels.count()).map(Column::Level).collect();
            let gram = Arc::new(Gram::of(&self.state().moments_of(&columns)?, false));
            let free = Some(elimination.network.free_levels());
            let factored = Factored::new(gram, free, Vec::new(), None, workers)?;
            drop(self.level_inverse.set(factored.factor.inverse(factored.system(), workers)?));
        }
        Ok(self.level_inverse.get())
    }

    pub fn optimum(&self, target: usize) -> &Optimum {
        self.optima[target].get_or_init(|| self.regressed(target))
    }

    /// The same, but not kept.
    pub fn regressed(&self, target: usize) -> Optimum {
        let total = self.gram().target_squares.get(target);
        let products = self.gram().targets.row(target).iter().collect();
        let (coef, left) = self.factored.regress(&products, total);
        let explained = coef.dot(&products).hi;
        let left = if left.hi > NO_RESIDUAL * total.hi { left.hi } else { 0.0 };
        Optimum { coef, explained, left, less: Vec::new(), effects: OnceLock::new() }
    }

    /// Has a target that is still unread stand for another fit, which leaves so much.
    pub(super) fn impose(&self, target: usize, coef: TwoWordVec, less: &[f64], left: f64) {
        let less = less.to_vec();
        drop(self.optima[target].set(Optimum {
            coef,
            explained: f64::NAN,
            left,
            less,
            effects: OnceLock::new(),
        }));
    }

    /// Those that are not imposed, whose residuals are orthogonal to the columns.
    pub(super) fn optimal_targets(&self) -> impl Iterator<Item = usize> {
        (0..self.optima.len()).filter(|&target| self.optimum(target).less.is_empty())
    }

    /// Those of the eliminated levels, in a target's exact fit.
    pub fn effects(&self, target: usize) -> &TwoWordVec {
        let Optimum { coef, effects, .. } = self.optimum(target);
        effects.get_or_init(|| {
            self.elimination().map(|own| own.effects_given(coef, Some(target))).unwrap_or_default()
        })
    }

    /// A target's exact fit, in every coefficient.
    pub fn line(&self, target: usize) -> Line {
        let coef = self.optimum(target).coef.clone();
        let centre = &self.gram().centre;
        let intercept = centre.get(coef.len() + target) - coef.dot(centre);
        let mut line = self.reduction.scattered(&Line { coef, intercept });
        if self.elimination().is_some() {
            self.reduction.add_effects(&self.roles().eliminated, self.effects(target), &mut line);
        }
        line
    }

    /// The residual standard deviation of a row of unit weight; NaN with no degrees of freedom.
    pub fn sigma(&self, target: usize) -> f64 {
        match self.df_resid {
            0 => f64::NAN,
            _ => (self.optimum(target).left / self.exact_df).sqrt(),
        }
    }

    /// The sum of `size` over a target and over each kept column times its coefficient.
    pub fn over_terms(&self, target: usize, size: impl Fn(usize) -> f64) -> f64 {
        let coef = self.optimum(target).coef.rounded();
        size(coef.len() + target)
            + coef.iter().enumerate().map(|(j, c)| c.abs() * size(j)).sum::<f64>()
    }

    /// A column's norm about the centre, with any effects still in.
    pub fn total_norm(&self, column: usize) -> f64 {
        self.gram().norm(column).max(self.squares[column].sqrt())
    }

    /// The norm of what rounding alone could leave in a target's residuals.
    pub fn rounding(&self, target: usize) -> f64 {
        let gram = self.gram();
        // Exact columns still round in the sums.
        self.over_terms(target, |j| gram.rounding[j].own.max(f64::EPSILON * gram.norm(j)))
    }

    /// Whether a target's residuals are no more than that.
    pub fn is_exact(&self, target: usize) -> bool {
        let left = self.optimum(target).left;
        self.df_resid > 0
            && left.sqrt() <= 0.5 * self.rounding(target)
            && left <= LEAST_SIGNAL * self.gram().target_squares.hi[target]
    }

    /// Whether a kept column has one value in every row.
    pub fn is_constant(&self, column: usize) -> bool {
        self.dependence().constant.contains(&column)
            && self.squares[column].sqrt() <= self.gram().rounding[column].own
    }

    /// Whether the fit has an intercept, or columns that add up to one: a column of ones, or a
    /// dummy for every level.
    pub fn spans_constant(&self) -> bool {
        let gram = self.gram();
        if gram.is_centred {
            return true;
        }
        let totals = (0..gram.size()).map(|j| self.means.get(j) * gram.weight).collect();
        let (weights, left) = self.factored.regress(&totals, gram.weight);
        let noise = |j: usize| gram.rounding[j].own.max(RESOLUTION * gram.norm(j));
        let terms = weights.rounded().iter().enumerate();
        left.hi.max(0.0).sqrt() <= terms.map(|(j, weight)| weight.abs() * noise(j)).sum()
    }

    /// The squares that the fit explains beyond a constant, if it spans one, and their degrees of freedom.
    pub fn explained(&self, target: usize, spans_constant: bool) -> (f64, usize) {
        let gram = self.gram();
        let Optimum { explained, left, .. } = *self.optimum(target);
        let df = self.parameters() - usize::from(spans_constant);
        if self.elimination().is_none() && spans_constant == gram.is_centred {
            return (explained, df);
        }
        let squares = self.squares[gram.size() + target];
        let varies = squares > RESOLUTION.powi(2) * gram.target_squares.hi[target];
        // A constant y has no R², even if rounding leaves it a residual.
        (if varies { (squares - left).max(0.0) } else { f64::NAN }, df)
    }

    /// A line's entries other than 0 among the listed coefficients, with the intercept at 0.
    pub fn entries_of(&self, line: &Line) -> Entries {
        let slopes = self.listed().into_iter().map(|place| (1 + place, line.coef.hi[place]));
        let all = [(0, line.intercept.hi)].into_iter().chain(slopes);
        all.filter(|&(_, entry)| entry != 0.0).collect()
    }

    /// The places of the coefficients that have errors.
    pub fn listed(&self) -> Vec<usize> {
        if self.lists_levels {
            return (0..self.roles().layout.width).collect();
        }
        self.reduction.kept.clone()
    }

    /// What whitens the first entry of a centred row.
    pub fn whitened_constant(&self) -> f64 {
        match self.baseline.unit_error {
            0.0 => 0.0,
            unit_error => (unit_error * self.gram().weight.hi).recip(),
        }
    }

    /// Whitens each column of `[1, x - centre]`, in float64.
    pub fn whitened_rows(&self, centred: MatRef<f64>) -> Mat<f64> {
        self.whitened_from(&[], centred)
    }

    /// The same for `[1, x - means]`. Without an intercept, an offset then costs no digits.
    pub fn whitened_deviations(&self, deviations: MatRef<f64>) -> Mat<f64> {
        let centre = &self.gram().centre;
        let whiten = || self.inverse.whiten(|j| self.means.get(j) - centre.get(j)).hi;
        self.whitened_from(self.whitened_means.get_or_init(whiten), deviations)
    }

    fn whitened_from(&self, whitened_origin: &[f64], rows: MatRef<f64>) -> Mat<f64> {
        let Inverse { basis, root, .. } = &self.inverse;
        let mut whitening = Mat::zeros(1 + basis.len(), rows.nrows());
        whitening[(0, 0)] = self.whitened_constant();
        whitening.col_as_slice_mut(0)[1..=whitened_origin.len()].copy_from_slice(whitened_origin);
        for (place, &j) in basis.iter().enumerate() {
            whitening.col_mut(1 + j).subrows_mut(1, basis.len()).copy_from(root.col(place));
        }
        let mut whitened = Mat::zeros(1 + basis.len(), rows.ncols());
        matmul(&mut whitened, Accum::Replace, &whitening, rows, 1.0, Par::Seq);
        whitened
    }

    /// What some eliminated levels' effects reproduce of a kept column or a target.
    pub fn effect_on(&self, column: usize, dummies: &[(usize, f64)]) -> TwoWord {
        let Some(elimination) = self.elimination() else { return TwoWord::ZERO };
        dummies.iter().map(|&(level, entry)| elimination.effects[column].get(level) * entry).sum()
    }
}

impl Baseline {
    fn new(reduction: &Reduction, gram: &Gram, workers: &Workers) -> Result<Self> {
        let Some(Elimination { network, of_baselines, .. }) = &reduction.elimination else {
            let unit_error = f64::from(gram.is_centred) / gram.weight.hi.sqrt();
            return Ok(Self { levels: Vec::new(), pulls: Vec::new(), unit_error });
        };
        let levels = network.baselines();
        let mut pulls =
            of_baselines.clone().map_or_else(|| network.solve_for(&levels, workers), Ok)?;
        let unit_error = levels.iter().map(|&(level, _)| pulls[level]).sum::<f64>().sqrt();
        for pull in &mut pulls {
            *pull *= gram.weight.hi;
        }
        Ok(Self { levels, pulls, unit_error })
    }
}
