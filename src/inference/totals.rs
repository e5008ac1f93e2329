//! Each cluster's total score, for one target after another.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::{Design, Span};
use super::level_products::LevelProducts;
use super::products::moved;
use crate::error::{Error, Result, require_memory, reserve, zeros};
use crate::kernels::{Cells, ColumnsMut, Triangle, TwoWordVec, Workers, add_to_slots};
use crate::state::{Moments, raw_products};
use crate::table::{NO_KEY, Rows, Sparse, Storage, Table};

/// With more columns than these, totals that are mostly zeros are kept by entry.
const MOST_DENSE_COLUMNS: usize = 128;
/// Dummies make them mostly zeros if they multiply X's columns by this.
const SPARSE_GROWTH: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Totals {
    pub clusters: usize,
    targets: usize,
    /// The entries of a centred row, or 0 if those are among the sparse ones.
    size: usize,
    /// By cluster and then by target, about the means.
    dense: Vec<f64>,
    /// By `key`. They are of the listed levels beside dense totals, and else about `sparse_origin`.
    sparse: HashMap<u64, f64, RandomState>,
}

/// The columns of a chunk's rows.
pub struct Values {
    pub by_row: Vec<f64>,
    /// Each has its row in the chunk and its column.
    entries: Vec<(usize, usize, f64)>,
}

/// The cluster is in the high half. The columns times the targets fit in the low one.
fn key(cluster: u32, column: usize) -> u64 {
    u64::from(cluster) << 32 | column as u64
}

#[allow(clippy::cast_possible_truncation)] // It is being unpacked.
fn unpacked(key: u64) -> [usize; 2] {
    [(key >> 32) as usize, key as u32 as usize]
}

/// A column that is mostly zeros keeps them.
fn sparse_origin(covariance: &Covariance) -> Vec<f64> {
    let gram = covariance.gram();
    let origin = |j: usize| {
        let mean = covariance.means.hi[j];
        if mean * mean * gram.weight.hi > covariance.squares[j] { mean } else { 0.0 }
    };
    (0..gram.size()).map(origin).collect()
}

impl Design<'_> {
    fn has_sparse_totals(&self) -> bool {
        let columns = self.x().columns();
        let is_sparse = matches!(self.source.storage, Storage::Sparse(_));
        columns > MOST_DENSE_COLUMNS
            && self.covariance.elimination().is_none()
            && (is_sparse || columns > SPARSE_GROWTH * self.source.columns())
    }

    pub fn values(&self, span: &Span) -> Result<Values> {
        let count = span.rows.len();
        if self.has_sparse_totals() {
            let mut entries: Vec<_> = (0..count).map(|i| (i, 0, 1.0)).collect();
            let origin = sparse_origin(self.covariance);
            self.x()
                .visit_entries(span.rows.clone(), &origin, |i, j, x| entries.push((i, 1 + j, x)));
            return Ok(Values { by_row: Vec::new(), entries });
        }
        let mut by_row = zeros(count * self.size())?;
        let out = ColumnsMut { values: &mut by_row, stride: self.size() };
        let centred = self.centred(span, &self.covariance.means)?;
        centred.view().read(0..self.size(), 0, &vec![0.0; count], out);
        let mut entries = Vec::new();
        for levels in span.levels.iter().filter(|_| self.covariance.lists_levels) {
            entries.extend(levels.iter().enumerate().map(|(i, &level)| (i, level as usize, 1.0)));
        }
        Ok(Values { by_row, entries })
    }
}

impl From<Vec<f64>> for Values {
    fn from(by_row: Vec<f64>) -> Self {
        Self { by_row, entries: Vec::new() }
    }
}

impl Totals {
    pub fn for_scores(design: &Design, clusters: usize) -> Result<Self> {
        let size = if design.has_sparse_totals() { 0 } else { design.size() };
        Self::zeros(clusters, design.covariance.state().targets(), size)
    }

    pub fn zeros(clusters: usize, targets: usize, size: usize) -> Result<Self> {
        let dense = zeros(clusters.saturating_mul(targets * size))?;
        Ok(Self { clusters, targets, size, dense, sparse: HashMap::default() })
    }

    /// The dense ones.
    pub fn of(&self, cluster: usize, target: usize) -> &[f64] {
        &self.dense[(cluster * self.targets + target) * self.size..][..self.size]
    }

    fn reserve_sparse(&mut self, more: usize) -> Result<()> {
        let bytes = (self.sparse.len() + more).saturating_mul(32);
        self.sparse.try_reserve(more).map_err(|_| Error::Memory { bytes })
    }

    /// Rows whose cluster is `NO_KEY` are left out.
    pub fn add_rows(
        &mut self,
        clusters: &[u32],
        values: &Values,
        factors: &[Vec<f64>],
    ) -> Result<()> {
        for (target, factors) in factors.iter().enumerate() {
            if !self.dense.is_empty() {
                let own = &mut self.dense[target * self.size..];
                add_to_slots(own, self.targets * self.size, clusters, factors, &values.by_row);
            }
            self.reserve_sparse(values.entries.len())?;
            for &(i, j, x) in values.entries.iter().filter(|&&(i, ..)| clusters[i] != NO_KEY) {
                let key = key(clusters[i], j * self.targets + target);
                *self.sparse.entry(key).or_default() += factors[i] * x;
            }
        }
        Ok(())
    }

    /// Adds each of the other's clusters to the one at its place here, among `clusters`.
    pub fn add(&mut self, other: &Self, places: &[u32], clusters: usize) -> Result<()> {
        if self.size != other.size {
            let reason = "some batches of X are sparse and some dense; make them all one kind";
            return Err(Error::Mismatch(reason.into()));
        }
        let width = self.targets * self.size;
        reserve(&mut self.dense, other.dense.len())?;
        self.dense.resize(clusters * width, 0.0);
        self.clusters = clusters;
        for (&place, terms) in places.iter().zip(other.dense.chunks_exact(width.max(1))) {
            let sums = &mut self.dense[place as usize * width..];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        self.reserve_sparse(other.sparse.len())?;
        for (&theirs, term) in &other.sparse {
            let [cluster, column] = unpacked(theirs);
            *self.sparse.entry(key(places[cluster], column)).or_default() += term;
        }
        Ok(())
    }

    /// One target's sparse totals by cluster, with each one's in order.
    fn sparse_rows(
        &self,
        target: usize,
        columns: usize,
        workers: &Workers,
    ) -> Result<Sparse<'static>> {
        let mut terms = Vec::new();
        reserve(&mut terms, self.sparse.len())?;
        let own = self.sparse.iter().filter(|(key, _)| unpacked(**key)[1] % self.targets == target);
        terms.extend(own.map(|(&key, &term)| (key, term)));
        let terms = workers.opaque(100 * terms.len(), move || {
            terms.sort_unstable_by_key(|&(key, _)| key);
            terms
        })?;
        Sparse::from_entries((self.clusters, columns), Vec::new(), |visit| {
            for &(key, term) in &terms {
                let [cluster, column] = unpacked(key);
                visit(cluster, column / self.targets, term);
            }
            workers.check()
        })
    }

    /// The products of one target's totals, about the means.
    pub fn products(
        &self,
        target: usize,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<Triangle> {
        let size = 1 + covariance.gram().size();
        require_memory(Moments::working_bytes(size, size, workers.threads()))?;
        if self.size > 0 {
            let shape = (self.clusters, self.targets * size);
            let sums = ArrayView2::from_shape(shape, &self.dense).expect("it was sized so");
            let own = sums.slice_axis(Axis(1), (target * size..(target + 1) * size).into());
            return raw_products(own, !covariance.is_well_conditioned(), workers);
        }
        let totals = Table::from(self.sparse_rows(target, size, workers)?);
        let no_target = zeros(self.clusters)?;
        let no_target = Table::from(&no_target[..]);
        let mut products = Triangle::zeros(size, size);
        if let Some(moments) = Moments::gather(&Rows::plain(&totals, &no_target), false, workers)? {
            products.update(|i, j, product| {
                *product =
                    moments.products[(i, j)] + moments.weight * moments.means[i] * moments.means[j];
            });
        }
        let origin: TwoWordVec = sparse_origin(covariance).into_iter().collect();
        Ok(moved(&products, &origin, &covariance.means))
    }

    /// Adds `sign` times the products of one target's totals that involve so many listed levels.
    pub fn add_level_products(
        &self,
        target: usize,
        levels: usize,
        sign: f64,
        products: &mut LevelProducts,
        workers: &Workers,
    ) -> Result<()> {
        let rows = self.sparse_rows(target, levels, workers)?;
        let mut totals = Vec::new();
        for cluster in 0..self.clusters {
            workers.check()?;
            totals.clear();
            totals.extend(rows.row(cluster));
            for (done, &(level, total)) in totals.iter().enumerate() {
                products.add_to_kept(level, sign * total, self.of(cluster, target));
                for &(other, theirs) in &totals[..=done] {
                    products.add_to_pair(level, other, sign * total * theirs);
                }
            }
        }
        Ok(())
    }
}
