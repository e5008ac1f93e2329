//! The combinations of columns that lie within one cluster, as where all clusters but one are treated.
//!
//! The fit leaves no residual along them, so clustered errors can't see their noise. Give each cluster
//! a number of its own: they are the whitened directions over whose rows that number doesn't vary.

use faer::{Mat, Side};
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::errors::whitened;
use super::meat::{Cause, Meat};
use super::nesting::Membership;
use super::scores::{Chunk, Scores};
use crate::error::Result;
use crate::kernels::{Triangle, TwoWordVec, Workers};
use crate::table::{IndexSet, KeyReader, Name};

/// Whitened products keep ten digits, so a variance below this is none.
const NO_VARIANCE: f64 = 1e-9;
/// A coefficient's direction has no more than this along one that doesn't move it.
const LEAST_COSINE: f64 = 1e-4;

/// Each cluster's number, from 1 up to 2. They are well apart, in a random order.
#[derive(Clone, Serialize, Deserialize)]
pub struct Marks {
    pub way: usize,
    clusters: IndexSet<Name>,
}

/// Beside eliminated levels the baseline's entry is no column of the model, so it is left out.
fn of_columns(products: &Triangle, covariance: &Covariance, workers: &Workers) -> Result<Mat<f64>> {
    let all = whitened(covariance, products, workers)?;
    let first = usize::from(covariance.elimination().is_some() || !covariance.gram().is_centred);
    Ok(all.submatrix(first, first, all.nrows() - first, all.nrows() - first).to_owned())
}

/// Whether there may be more of them than the levels that lie in one cluster. Every cluster's total
/// is 0 along each, so they are in the null space of one way's `products`.
pub fn may_have_more(
    products: &Triangle,
    membership: &Membership,
    covariance: &Covariance,
    workers: &Workers,
) -> Result<bool> {
    /// An eigenvalue below this share of the largest, or of the classical variance, may be rounding.
    const NULL: f64 = 1e-8;

    let middle = of_columns(products, covariance, workers)?;
    let work = 5 * middle.nrows().pow(3);
    let values = workers.opaque(work, move || middle.self_adjoint_eigenvalues(Side::Lower))?;
    let values = values.unwrap_or_default();
    let largest = values.iter().copied().fold(1.0, f64::max);
    let nullity = values.iter().filter(|&&value| value <= NULL * largest).count();
    let levels = &covariance.state().levels;
    let mut counts = vec![0; levels.categories.len()];
    // Nested effects may have absorbed those levels. Where any effects cross the clusters, `Shares` is on watch.
    let members = covariance.members();
    if members.is_empty() || members.iter().any(|own| !membership.nests(&own.levels)) {
        membership.confined_levels().for_each(|level| counts[levels.category_of(level)] += 1);
    }
    for member in members {
        counts[member.category] = 0;
    }
    Ok(nullity > counts.into_iter().max().unwrap_or(0))
}

impl Marks {
    pub fn new(way: usize, clusters: &IndexSet<Name>) -> Self {
        let mut names: Vec<_> = clusters.iter().cloned().collect();
        fastrand::Rng::with_seed(0).shuffle(&mut names);
        Self { way, clusters: names.into_iter().collect() }
    }

    /// Were they evenly spaced, one would be the mean of others. A direction across those clusters would
    /// then share its eigenvalue, and the two would come out mixed.
    fn of(&self, cluster: &Name) -> f64 {
        let place = self.clusters.get_index_of(cluster).unwrap_or(0);
        let jitter = fastrand::Rng::with_seed(place as u64).f64() / 2.0;
        1.0 + (place as f64 + jitter) / self.clusters.len() as f64
    }

    /// The products of the centred rows, weighted by their marks and by the squares of those.
    pub fn products(
        &self,
        scores: &Scores,
        keys: &KeyReader,
        workers: &Workers,
    ) -> Result<Vec<Triangle>> {
        let marks: Vec<_> = keys.names.iter().map(|name| self.of(name)).collect();
        let of_rows = keys.read(0..scores.rows.len())?;
        let prepare = |chunk: &mut Chunk| {
            let rows = || of_rows[chunk.span.rows.clone()].iter().zip(&chunk.weights);
            let mark = |&key: &u32| marks.get(key as usize).copied().unwrap_or(0.0);
            let once = rows().map(|(key, weight)| (weight * mark(key)).sqrt()).collect();
            let twice = rows().map(|(key, weight)| weight.sqrt() * mark(key)).collect();
            chunk.factors = vec![once, twice];
        };
        Ok(scores
            .own_products(2, false, prepare, workers)?
            .completed(scores.design.covariance, workers)?
            .kept)
    }

    /// `products` are those of all the rows, about the centre. A far row is nearly a combination of
    /// its own, so among the clusters `with_far_rows` it only returns those that are in doubt.
    pub fn hide_confined<'a>(
        &self,
        products: &[Triangle],
        with_far_rows: impl Iterator<Item = &'a Name> + Clone,
        meat: &mut Meat,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<IndexSet<Name>> {
        let mut doubtful = IndexSet::default();
        let means = of_columns(&products[0], covariance, workers)?;
        let squares = of_columns(&products[1], covariance, workers)?;
        let size = means.nrows();
        let decompose = move || {
            let eigen = means.self_adjoint_eigen(Side::Lower).ok()?;
            let turned = &squares * eigen.U();
            Some((eigen, turned))
        };
        let Some((eigen, turned)) = workers.opaque(12 * size.pow(3), decompose)? else {
            return Ok(doubtful);
        };
        let inverse = &covariance.inverse;
        let unit_errors: Vec<_> = (0..inverse.rank()).map(|j| inverse.root_variance(j)).collect();
        for (i, vector) in eigen.U().col_iter().enumerate() {
            workers.check()?;
            let mark = eigen.S()[i];
            let variance = vector.transpose() * turned.col(i) - mark * mark;
            if variance > NO_VARIANCE {
                continue;
            }
            let is_far = |name: &&Name| (self.of(name) - mark).abs() <= NO_VARIANCE.sqrt();
            if let Some(name) = with_far_rows.clone().find(is_far) {
                doubtful.insert(name.clone());
                continue;
            }
            let steps =
                inverse.root.transpose() * vector.subrows(size - inverse.rank(), inverse.rank());
            let mut coef = TwoWordVec::zeros(covariance.gram().size());
            for (place, &j) in inverse.basis.iter().enumerate() {
                let moves = steps[place].abs() > LEAST_COSINE * unit_errors[place];
                coef.hi[j] = if moves { steps[place] } else { 0.0 };
            }
            let constant = if size > inverse.rank() { vector[0] } else { 0.0 };
            let at_centre = constant * covariance.baseline.unit_error;
            let line =
                covariance.reduction.direction(covariance.gram(), coef, at_centre, LEAST_COSINE);
            meat.hide(Cause::Cluster, &line, covariance);
        }
        Ok(doubtful)
    }
}
