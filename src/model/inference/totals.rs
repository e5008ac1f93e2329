//! Each cluster's total score, for one target after another.

use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::Covariance;
use super::design::Design;
use super::scores::{Chunk, moved};
use crate::data::{NO_KEY, Rows, Sparse, Storage, Table};
use crate::error::{Error, Result, reserve, zeros};
use crate::kernels::{Cells, ColumnsMut, Triangle, TwoWord, TwoWordVec, Workers, add_to_slots};
use crate::moments::{Moments, raw_products};

#[derive(Clone, Serialize, Deserialize)]
pub enum Totals {
    /// A row of `width` for each cluster, about the means.
    Dense { width: usize, sums: Vec<f64> },
    /// Terms by cluster and column, about `sparse_origin`. The first `distinct` have no repeats.
    Sparse { terms: Vec<([u32; 2], f64)>, distinct: usize },
}

/// The columns of a chunk's rows.
pub enum Values {
    ByRow(Vec<f64>),
    /// Each has its row in the chunk and its column.
    Entries(Vec<(usize, usize, f64)>),
}

/// A column that is mostly zeros keeps them.
fn sparse_origin(covariance: &Covariance) -> Vec<f64> {
    let (means, weight) =
        (&covariance.means.hi[..covariance.gram.size()], covariance.gram.weight.hi);
    let origin =
        |(&mean, spread): (&f64, &f64)| if mean * mean * weight > *spread { mean } else { 0.0 };
    means.iter().zip(&covariance.spreads).map(origin).collect()
}

impl Design<'_> {
    /// Whether a total for every cluster and column would be mostly zeros.
    fn has_sparse_totals(&self) -> bool {
        let (x, is_sparse) = (self.x(), matches!(self.source.storage, Storage::Sparse(_)));
        x.columns() > 128
            && self.covariance.absorbed.is_none()
            && (is_sparse || x.columns() > 16 * self.source.columns())
    }

    pub fn values(&self, chunk: &Chunk) -> Result<Values> {
        let (rows, size) = (chunk.rows.clone(), self.x().columns() + 1);
        if self.has_sparse_totals() {
            let mut entries: Vec<_> = (0..rows.len()).map(|i| (i, 0, 1.0)).collect();
            self.x().visit_entries(rows, &sparse_origin(self.covariance), |i, j, x| {
                entries.push((i, 1 + j, x));
            });
            return Ok(Values::Entries(entries));
        }
        let (mut values, origin) = (vec![0.0; rows.len() * size], vec![0.0; rows.len()]);
        let out = ColumnsMut { values: &mut values, stride: size };
        self.centred(rows, &self.covariance.means)?.view().read(0..size, 0, &origin, out);
        Ok(Values::ByRow(values))
    }
}

impl Totals {
    pub fn zeros(design: &Design, clusters: usize, targets: usize) -> Result<Self> {
        if design.has_sparse_totals() {
            return Ok(Self::Sparse { terms: Vec::new(), distinct: 0 });
        }
        let width = targets * (design.x().columns() + 1);
        Ok(Self::Dense { width, sums: zeros(clusters.saturating_mul(width))? })
    }

    /// Rows whose cluster is `NO_KEY` are left out.
    pub fn add_rows(
        &mut self,
        clusters: &[u32],
        size: usize,
        values: &Values,
        factors: &[Vec<f64>],
    ) -> Result<()> {
        for (target, factors) in factors.iter().enumerate() {
            match (&mut *self, values) {
                (Self::Dense { width, sums }, Values::ByRow(values)) => {
                    let own = sums.get_mut(target * size..).unwrap_or_default();
                    add_to_slots(own, *width, clusters, factors, values);
                }
                (Self::Sparse { terms, .. }, Values::Entries(entries)) => {
                    reserve(terms, entries.len())?;
                    let column = |j: usize| u32::try_from(target * size + j).unwrap_or(u32::MAX);
                    let counted = entries.iter().filter(|&&(i, ..)| clusters[i] != NO_KEY);
                    terms.extend(
                        counted.map(|&(i, j, x)| ([clusters[i], column(j)], factors[i] * x)),
                    );
                }
                _ => unreachable!("one design made both"),
            }
        }
        Ok(())
    }

    /// Adds each of the other's clusters to the one at its place here, among `clusters`.
    pub fn add(&mut self, other: &Self, places: &[u32], clusters: usize) -> Result<()> {
        match (self, other) {
            (Self::Dense { width, sums }, Self::Dense { sums: theirs, .. }) => {
                reserve(sums, theirs.len())?;
                sums.resize(clusters * *width, 0.0);
                for (&place, terms) in places.iter().zip(theirs.chunks_exact(*width)) {
                    sums[place as usize * *width..]
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(sum, term)| *sum += term);
                }
            }
            (Self::Sparse { terms, distinct }, Self::Sparse { terms: theirs, .. }) => {
                reserve(terms, theirs.len())?;
                terms.extend(
                    theirs
                        .iter()
                        .map(|&([cluster, j], term)| ([places[cluster as usize], j], term)),
                );
                if terms.len() > 2 * *distinct {
                    terms.sort_by_key(|&(place, _)| place);
                    terms.dedup_by(|next, kept| {
                        kept.1 += if next.0 == kept.0 { next.1 } else { 0.0 };
                        next.0 == kept.0
                    });
                    *distinct = terms.len();
                }
            }
            _ => {
                return Err(Error::Mismatch(
                    "some batches of X are sparse and some dense; make them all one kind".into(),
                ));
            }
        }
        Ok(())
    }

    /// The products of one target's totals, about the means, and the clusters whose totals aren't 0.
    pub fn products(
        &self,
        clusters: usize,
        target: usize,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<(Triangle, usize)> {
        /// A total below this share of its column's norm is rounding.
        const ROUNDING: f64 = 1e-10;

        let norm = |j: usize| {
            j.checked_sub(1).map_or(covariance.gram.weight.hi, |j| covariance.spreads[j]).sqrt()
        };
        let counts = |(j, total): (usize, f64)| total.abs() > ROUNDING * norm(j) && norm(j) > 0.0;
        let size = covariance.gram.size() + 1;
        let columns = target * size..(target + 1) * size;
        let terms = match self {
            Self::Dense { width, sums } => {
                let sums =
                    ArrayView2::from_shape((clusters, *width), sums).expect("it was sized so");
                let own = sums.slice_axis(Axis(1), columns.into());
                let live = own
                    .rows()
                    .into_iter()
                    .filter(|row| row.iter().copied().enumerate().any(counts))
                    .count();
                return Ok((raw_products(own, !covariance.is_well_conditioned(), workers)?, live));
            }
            Self::Sparse { terms, .. } => terms,
        };
        let totals = Sparse::from_entries((clusters, size), Vec::new(), |visit| {
            let own = terms.iter().filter(|([_, j], _)| columns.contains(&(*j as usize)));
            own.for_each(|&([cluster, j], term)| {
                visit(cluster as usize, j as usize - columns.start, term);
            });
            workers.check()
        })?;
        let live = (0..clusters).filter(|&cluster| totals.row(cluster).any(counts)).count();
        let totals = Table::from(totals);
        let (no_target, mut products) = (zeros(clusters)?, Triangle::zeros(size, size));
        if let Some((moments, ..)) =
            Moments::gather(&Rows::plain(&totals, &no_target[..].into()), false, workers)?
        {
            let at_means = |i: usize, j: usize| -> TwoWord {
                moments.weight * moments.means[i] * moments.means[j]
            };
            products.update(|i, j, product| *product = moments.products[(i, j)] + at_means(i, j));
        }
        let origin: TwoWordVec = sparse_origin(covariance).into_iter().collect();
        Ok((moved(&products, &origin, &covariance.means), live))
    }
}
