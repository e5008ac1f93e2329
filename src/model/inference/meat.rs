//! What a model keeps of the pass for robust errors: the middle of the sandwich, before whitening.

use std::sync::OnceLock;

use faer::Side;

use super::Covariance;
use super::contrasts::Contrasts;
use super::design::Design;
use super::sandwich::{Sandwich, whitened};
use super::scores::{FULL_LEVERAGE, moved};
use crate::error::Result;
use crate::kernels::{Triangle, Workers};

/// A way for the coefficients to move, as its nonzero entries. The intercept is at 0.
pub type Direction = Vec<(usize, f64)>;

pub struct Meat {
    /// For each target, the products of the scores of `[1, x - centre]`, over its sigma squared.
    pub products: Vec<Triangle>,
    /// How many there are in each way.
    pub clusters: Vec<usize>,
    /// Those that the small-sample factor counts.
    pub parameters: usize,
    /// The residuals say nothing of the noise along these: they belong to a row of leverage 1.
    pub lone: Vec<Direction>,
    /// Nor along these, which belong to one cluster.
    pub confined: Vec<Direction>,
    pub(super) sandwiches: OnceLock<Vec<OnceLock<Sandwich>>>,
}

impl Meat {
    pub fn new(parameters: usize, lone: Vec<Direction>) -> Self {
        let (products, clusters, confined, sandwiches) = Default::default();
        Self { products, clusters, parameters, lone, confined, sandwiches }
    }

    /// Finds the combinations of columns that lie within one cluster, as where all but one are
    /// treated. Every cluster's total is 0 along those, so they are in the null space of one way's
    /// `products`. But that says nothing if the `live` clusters are too few to fill the rest.
    pub fn add_confined_combinations(
        &mut self,
        products: &Triangle,
        live: usize,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<()> {
        const NULL: f64 = 1e-13;
        /// A coefficient's direction has no more than this along one that doesn't move it.
        const LEAST_COSINE: f64 = 1e-4;

        let products = moved(products, &covariance.means, &covariance.gram.centre);
        let middle = whitened(covariance, &products, 1.0, workers)?;
        let work = 10 * middle.nrows().pow(3);
        let Ok(eigen) = workers.opaque(work, move || middle.self_adjoint_eigen(Side::Lower))?
        else {
            return Ok(());
        };
        let values = eigen.S().column_vector();
        let nullity =
            values.iter().filter(|&&value| value <= NULL * values[values.nrows() - 1]).count();
        if nullity == 0 || values.nrows() - nullity + 1 >= live {
            return Ok(());
        }
        let Contrasts { unit_errors, directions } = covariance.contrasts();
        let mut is_known = vec![false; unit_errors.len()];
        self.blind().flatten().for_each(|&(j, _)| is_known[j] = true);
        for cosines in (directions.transpose() * eigen.U().subcols(0, nullity)).col_iter() {
            let moving = (0..is_known.len()).filter(|&j| cosines[j].abs() > LEAST_COSINE);
            let direction: Direction = moving.map(|j| (j, cosines[j] * unit_errors[j])).collect();
            if direction.iter().any(|&(j, _)| !is_known[j]) {
                for &(j, _) in &direction {
                    is_known[j] = true;
                }
                self.confined.push(direction);
            }
        }
        Ok(())
    }

    /// The directions whose noise can't be seen, for either cause.
    pub fn blind(&self) -> impl Iterator<Item = &Direction> {
        self.lone.iter().chain(&self.confined)
    }

    pub fn is_blind(&self) -> bool {
        self.blind().next().is_some()
    }

    /// Whether the combination of coefficients with these `entry`s has noise that can't be seen.
    pub fn is_blind_to(&self, entry: impl Fn(usize) -> f64) -> bool {
        /// Terms that cancel to this share of their size are meant to.
        const CANCELLED: f64 = 1e-6;

        self.blind().any(|direction| {
            let terms = || direction.iter().map(|&(j, step)| step * entry(j));
            terms().sum::<f64>().abs() > CANCELLED * terms().map(f64::abs).sum::<f64>()
        })
    }
}

impl Design<'_> {
    /// How a row's y moves the coefficients, if it has leverage 1 and moves any.
    pub fn blind_direction(
        &self,
        row: usize,
        weight: f64,
        workers: &Workers,
    ) -> Result<Option<Direction>> {
        /// A row with a smaller share of a coefficient's variance does that no harm.
        const LEAST_SHARE: f64 = 1e-6;

        let (covariance, centred) =
            (self.covariance, self.centred(row..row + 1, &self.covariance.gram.centre)?);
        let mut steps = covariance.whitened(|j| centred[(1 + j, 0)].into());
        if weight * steps.dot(&steps).hi < LEAST_SHARE
            || 1.0 - weight * self.leverages(row..row + 1, workers)?.1[0] > FULL_LEVERAGE
        {
            return Ok(None);
        }
        let centre = covariance.whitened(|j| covariance.gram.centre.get(j));
        let constant = covariance.whitened_constant().powi(2);
        let intercept =
            (0, (-centre.dot(&steps) + constant).hi, (centre.dot(&centre).hi + constant).sqrt());
        covariance.inverse.finish_solve(&mut steps);
        let basis = covariance.inverse.dependence.basis.iter().enumerate();
        let slopes = basis
            .map(|(place, &j)| (1 + j, steps.hi[place], covariance.inverse.root_variance(place)));
        let moved = [intercept]
            .into_iter()
            .chain(slopes)
            .filter(|&(_, step, error)| weight * (step / error).powi(2) > LEAST_SHARE);
        Ok(Some(moved.map(|(j, step, _)| (j, step)).collect()))
    }
}
