//! What a model keeps of the passes for robust errors: the middle of the sandwich, before whitening.

use std::sync::OnceLock;

use faer::Mat;

use super::covariance::{Covariance, Entries};
use super::level_products::LevelProducts;
use super::level_scores::LevelScores;
use super::statistics::Wald;
use super::totals::Totals;
use crate::error::Result;
use crate::kernels::{Triangle, TwoWordVec, Workers};
use crate::solve::Line;

/// A move of the coefficients is `Entries` among the listed ones, with the intercept at 0.
pub struct Meat {
    /// The categories whose effects were out of the scores.
    pub eliminated: Vec<usize>,
    /// For each target, the products of the scores over its sigma squared.
    pub products: Vec<Triangle>,
    /// The same for the listed levels, if there are any.
    pub levels: Option<LevelMeat>,
    /// For each target, the move that leaving out each far row makes, over its sigma. Among the
    /// products, one of these would swamp all the others.
    pub jumps: Vec<Vec<Entries>>,
    /// The moves along which the residuals can't show the noise.
    pub hidden: Vec<(Cause, Entries)>,
    /// How many there are in each way.
    pub clusters: Vec<usize>,
    pub panel: Option<Panel>,
    /// The rows that the small-sample factor leaves out, and the parameters that it counts.
    pub singletons: u64,
    pub parameters: usize,
    /// The columns of clusters, if they all have names.
    pub clustered_by: Vec<String>,
    /// The columns of clusters that give the model no effects.
    pub without_effects: Vec<String>,
    /// With instruments, the first stage's tests under these errors.
    pub first_stage: Vec<Wald>,
    /// For each target, without the listed levels and with them.
    pub(super) sandwiches: Vec<[OnceLock<Mat<f64>>; 2]>,
}

/// What a panel's errors over time depend on.
#[derive(Clone, Copy)]
pub struct Panel {
    /// In the small-sample factor and the degrees of freedom, these stand for clusters.
    pub times: usize,
    pub lags: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The move changes the prediction of one row alone.
    Leverage,
    /// It changes those of one cluster alone.
    Cluster,
    /// The model was saved without the sums for it.
    Unsaved,
}

/// The products of listed levels cost the square of their number, so they wait until they are read.
#[derive(Default)]
pub struct LevelMeat {
    /// A weight, and the rows' own sums for each target, if there are any.
    of_rows: (f64, Vec<LevelScores>),
    /// Clusters' totals, each with its weight.
    of_clusters: Vec<(f64, Totals)>,
    all: OnceLock<Vec<LevelProducts>>,
}

impl From<Vec<LevelProducts>> for LevelMeat {
    fn from(all: Vec<LevelProducts>) -> Self {
        Self { all: all.into(), ..Self::default() }
    }
}

impl LevelMeat {
    pub(super) fn new(of_rows: (f64, Vec<LevelScores>), of_clusters: Vec<(f64, Totals)>) -> Self {
        Self { of_rows, of_clusters, all: OnceLock::new() }
    }

    /// For each target.
    pub fn products(&self, covariance: &Covariance, workers: &Workers) -> Result<&[LevelProducts]> {
        if let Some(all) = self.all.get() {
            return Ok(all);
        }
        let levels = covariance.state().levels.count();
        let (weight, scores) = &self.of_rows;
        let of_target = |target: usize| {
            let mut products = LevelProducts::zeros(1 + covariance.gram().size(), levels)?;
            if let Some(scores) = scores.get(target) {
                scores.add_level_products(*weight, &mut products, workers)?;
            }
            for (weight, totals) in &self.of_clusters {
                totals.add_level_products(target, levels, *weight, &mut products, workers)?;
            }
            Ok(products)
        };
        let targets = self.of_clusters.first().map_or(scores.len(), |(_, totals)| totals.targets);
        let all = (0..targets).map(of_target).collect::<Result<_>>()?;
        Ok(self.all.get_or_init(|| all))
    }
}

/// The terms of the product of two sparse vectors.
pub fn terms_of(
    long: &[(usize, f64)],
    short: &[(usize, f64)],
) -> impl Iterator<Item = f64> + Clone {
    short.iter().filter_map(|&(place, entry)| {
        let at = long.binary_search_by_key(&place, |&(place, _)| place).ok()?;
        Some(entry * long[at].1)
    })
}

impl Meat {
    pub fn new(eliminated: Vec<usize>, products: Vec<Triangle>, parameters: usize) -> Self {
        Self {
            eliminated,
            levels: None,
            jumps: vec![Vec::new(); products.len()],
            hidden: Vec::new(),
            clusters: Vec::new(),
            panel: None,
            singletons: 0,
            parameters,
            clustered_by: Vec::new(),
            without_effects: Vec::new(),
            first_stage: Vec::new(),
            sandwiches: products.iter().map(|_| Default::default()).collect(),
            products,
        }
    }

    /// That of a target's products. A single set serves every target.
    pub(super) fn place_of(&self, target: usize) -> usize {
        target.min(self.products.len() - 1)
    }

    /// As in fixest, the factor of errors over time counts every category, nested or not.
    pub(super) fn set_panel(&mut self, panel: Panel, singletons: u64, covariance: &Covariance) {
        self.panel = Some(panel);
        self.clusters.clear();
        self.singletons = singletons;
        self.parameters = covariance
            .parameters()
            .saturating_sub(usize::try_from(singletons).unwrap_or(usize::MAX));
    }

    pub(super) fn hide(&mut self, cause: Cause, line: &Line, covariance: &Covariance) {
        let entries = covariance.entries_of(line);
        self.hidden.extend((!entries.is_empty()).then_some((cause, entries)));
    }

    /// Hides the effects of some levels. One random blend of them stands for them all.
    pub(super) fn hide_levels(
        &mut self,
        cause: Cause,
        levels: impl Iterator<Item = usize>,
        covariance: &Covariance,
    ) {
        let mut levels = levels.peekable();
        if levels.peek().is_none() {
            return;
        }
        let mut effects = TwoWordVec::zeros(covariance.state().levels.count());
        for level in levels {
            effects.hi[level] = 1.0 + fastrand::Rng::with_seed(level as u64).f64();
        }
        self.hide_effects(cause, &effects, covariance);
    }

    /// Hides a move of every level's effect.
    pub(super) fn hide_effects(
        &mut self,
        cause: Cause,
        effects: &TwoWordVec,
        covariance: &Covariance,
    ) {
        let categories: Vec<_> = (0..covariance.state().levels.categories.len()).collect();
        let mut line = covariance.reduction.scattered(&Line::default());
        covariance.reduction.add_effects(&categories, effects, &mut line);
        self.hide(cause, &line, covariance);
    }

    /// Hides what a fit without some rows can't identify.
    pub(super) fn hide_unidentified(
        &mut self,
        cause: Cause,
        without: &Covariance,
        whole: &Covariance,
    ) {
        // A column that never varied has a coefficient of 0, and takes nothing from the intercept.
        let constant = without.dependence().constant.iter().map(|&j| whole.is_constant(j));
        let was_constant = constant.chain(std::iter::repeat(false));
        for (line, _) in without.null_lines().zip(was_constant).filter(|&(_, was)| !was) {
            self.hide(cause, &line, whole);
        }
    }

    /// Why the noise in a combination of coefficients can't be seen, if it can't.
    pub fn hides(&self, combination: &[(usize, f64)]) -> Option<Cause> {
        /// Terms that cancel to this share of their size are meant to.
        const CANCELLED: f64 = 1e-6;

        let moves_it = |(_, direction): &&(Cause, Entries)| {
            let add = |[sum, size]: [f64; 2], term: f64| [sum + term, size + term.abs()];
            let [sum, size] = terms_of(direction, combination).fold([0.0; 2], add);
            sum.abs() > CANCELLED * size
        };
        let causes = self.hidden.iter().filter(moves_it).map(|&(cause, _)| cause);
        causes.min_by_key(|&cause| cause != Cause::Leverage)
    }
}
