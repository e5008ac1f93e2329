//! Each cluster's total score, for one target after another.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;
use ndarray::{Axis, Slice};
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::{Design, LevelledRows};
use super::level_products::LevelProducts;
use super::products::moved;
use crate::error::{Error, Result, require_memory, reserve, zeros};
use crate::kernels::{ColumnsMut, PaddedRows, Triangle, Workers};
use crate::plan::{adds_by_entry, keeps_sparse_totals};
use crate::state::{Moments, raw_products};
use crate::table::{NO_KEY, Rows, Sparse, Table};

#[derive(Clone, Serialize, Deserialize)]
pub struct Totals {
    pub clusters: usize,
    pub targets: usize,
    /// What the columns are measured from. It is empty if that is their means.
    origin: Vec<f64>,
    /// By cluster and then by target. They have no width if they are among the sparse ones.
    dense: PaddedRows,
    /// By `key`. Beside dense totals, they are of the listed levels.
    sparse: HashMap<u64, f64, RandomState>,
    /// More of those, in order. They are seldom read, so hashing waits until there are many.
    recent: Vec<(u64, f64)>,
    /// The last one in each column, with its cluster. A level that lies in one cluster never leaves here.
    latest: Vec<(u32, f64)>,
}

/// The columns of a chunk's rows, in whichever forms add up soonest.
#[derive(Default)]
pub struct Values<'a> {
    pub by_row: PaddedRows,
    /// The same rows in place, with the effects still in.
    in_place: Option<(&'a Design<'a>, Range<usize>)>,
    /// Each has its row in the chunk and its column.
    entries: Vec<(u32, u32, f64)>,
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
    /// Whether the rows are so many zeros that their entries are added one by one.
    fn has_sparse_rows(&self) -> bool {
        self.covariance.elimination().is_none() && adds_by_entry(self.source, self.x().columns())
    }

    fn has_sparse_totals(&self) -> bool {
        self.covariance.elimination().is_none()
            && keeps_sparse_totals(self.source, self.x().columns())
    }

    /// `may_cross` says of each eliminated category whether its levels may lie in several clusters. If
    /// not, their residuals add up to 0 in each, so neither they nor their effects add to a total.
    #[allow(clippy::cast_possible_truncation)] // Neither a chunk's rows nor its columns reach 2³².
    pub fn values(
        &self,
        span: &LevelledRows,
        may_cross: &[bool],
        spare: PaddedRows,
    ) -> Result<Values<'_>> {
        let count = span.rows.len();
        if self.has_sparse_totals() {
            let mut entries: Vec<_> = (0..count).map(|i| (i as u32, 0, 1.0)).collect();
            let origin = sparse_origin(self.covariance);
            self.x().visit_entries(span.rows.clone(), &origin, |i, j, x| {
                entries.push((i as u32, 1 + j as u32, x));
            });
            return Ok(Values { entries, ..Values::default() });
        }
        if self.has_sparse_rows()
            || (!may_cross.contains(&true) && has_modest_effects(self.covariance))
        {
            return Ok(Values { in_place: Some((self, span.rows.clone())), ..Values::default() });
        }
        let mut values = Values::from(self.centred_into(spare, span, &self.covariance.means)?);
        let crossing = span.levels.iter().zip(may_cross).filter(|own| *own.1);
        for (levels, _) in crossing.filter(|_| self.covariance.lists_levels) {
            values.entries.extend((0..).zip(levels).map(|(i, &level)| (i, level, 1.0)));
        }
        Ok(values)
    }
}

/// Whether there are effects, and leaving them in the columns would cost a total no digit of note.
fn has_modest_effects(covariance: &Covariance) -> bool {
    /// The residuals' own rounding grows with the terms that cancel in them.
    const MOST_CANCELLATION: f64 = 100.0;

    let is_noisy = |target: usize| {
        let terms = covariance.over_terms(target, |j| covariance.total_norm(j));
        terms <= MOST_CANCELLATION * covariance.optimum(target).left.sqrt()
    };
    covariance.elimination().is_some_and(|own| !own.cancels.contains(&true))
        && (0..covariance.state().targets()).all(is_noisy)
}

impl From<PaddedRows> for Values<'_> {
    fn from(by_row: PaddedRows) -> Self {
        Self { by_row, ..Self::default() }
    }
}

impl Totals {
    pub fn for_scores(design: &Design, clusters: usize) -> Result<Self> {
        let size = if design.has_sparse_totals() { 0 } else { design.size() };
        let is_sparse = size == 0 || design.has_sparse_rows();
        let origin = if is_sparse { sparse_origin(design.covariance) } else { Vec::new() };
        Ok(Self { origin, ..Self::zeros(clusters, design.covariance.state().targets(), size)? })
    }

    pub fn zeros(clusters: usize, targets: usize, size: usize) -> Result<Self> {
        let dense = PaddedRows::zeros(clusters.saturating_mul(targets), size)?;
        Ok(Self {
            clusters,
            targets,
            origin: Vec::new(),
            dense,
            sparse: HashMap::default(),
            recent: Vec::new(),
            latest: Vec::new(),
        })
    }

    /// The dense ones.
    pub fn of(&self, cluster: usize, target: usize) -> &[f64] {
        self.dense.row(cluster * self.targets + target)
    }

    /// Makes room for so many more recent terms.
    fn reserve_recent(&mut self, more: usize) -> Result<()> {
        /// They take 2 MB.
        const MOST_RECENT: usize = 1 << 17;
        /// For each term, in the table as it doubles.
        const HASHED_BYTES: usize = 32;
        if self.recent.len() + more > MOST_RECENT {
            for terms in self.recent.chunks(MOST_RECENT / 64) {
                let bytes = (self.sparse.len() + terms.len()).saturating_mul(HASHED_BYTES);
                self.sparse.try_reserve(terms.len()).map_err(|_| Error::Memory { bytes })?;
                for &(key, term) in terms {
                    *self.sparse.entry(key).or_default() += term;
                }
            }
            self.recent.clear();
        }
        reserve(&mut self.recent, more)
    }

    /// Those under one key add up.
    fn sparse_terms(&self) -> impl Iterator<Item = (u64, f64)> {
        let latest = self.latest.iter().enumerate().filter(|(_, own)| own.0 != NO_KEY);
        let latest = latest.map(|(column, &(cluster, term))| (key(cluster, column), term));
        self.sparse
            .iter()
            .map(|(&key, &term)| (key, term))
            .chain(self.recent.iter().copied())
            .chain(latest)
    }

    /// Rows whose cluster is `NO_KEY` are left out.
    pub fn add_rows(
        &mut self,
        clusters: &[u32],
        values: &Values,
        factors: &[Vec<f64>],
    ) -> Result<()> {
        for (target, factors) in factors.iter().map(Vec::as_slice).enumerate() {
            if let Some((design, rows)) = &values.in_place {
                let ColumnsMut { values: sums, stride } = self.dense.transposed_at(target, 0);
                let stride = self.targets * stride;
                let mut origin = design.origin_of_entries(&design.covariance.means);
                if !self.origin.is_empty() {
                    origin.clone_from(&self.origin);
                    for (&cluster, factor) in clusters.iter().zip(factors) {
                        if let Some(sum) = sums.get_mut(cluster as usize * stride) {
                            *sum += factor;
                        }
                    }
                }
                design.x().visit_entries(rows.clone(), &origin, move |i, j, x| {
                    if let Some(sum) = sums.get_mut(clusters[i] as usize * stride + 1 + j) {
                        *sum += factors[i] * x;
                    }
                });
            } else {
                self.dense.add_to_slots([self.targets, target], clusters, factors, &values.by_row);
            }
            self.reserve_recent(values.entries.len())?;
            for &(i, j, x) in &values.entries {
                let cluster = clusters[i as usize];
                if cluster != NO_KEY {
                    self.add_term(
                        cluster,
                        j as usize * self.targets + target,
                        factors[i as usize] * x,
                    );
                }
            }
        }
        Ok(())
    }

    /// Adds a number for each row to the first column.
    pub fn add_numbers(&mut self, clusters: &[u32], numbers: &[f64]) {
        let ColumnsMut { values: sums, stride } = self.dense.transposed_at(0, 0);
        for (&cluster, number) in clusters.iter().zip(numbers) {
            if let Some(sum) = sums.get_mut(cluster as usize * stride) {
                *sum += number;
            }
        }
    }

    /// There must be room for one more recent term.
    #[inline(always)]
    fn add_term(&mut self, cluster: u32, column: usize, term: f64) {
        if column >= self.latest.len() {
            self.latest.resize(column + 1, (NO_KEY, 0.0));
        }
        let (owner, sum) = &mut self.latest[column];
        if *owner != cluster {
            let earlier = (key(*owner, column), std::mem::take(sum));
            self.recent.extend((*owner != NO_KEY).then_some(earlier));
            *owner = cluster;
        }
        *sum += term;
    }

    /// Adds each of the other's clusters to the one at its place here.
    pub fn add(&mut self, other: &Self, places: &[u32]) -> Result<()> {
        if self.dense.width() != other.dense.width() {
            let reason = "some batches of X are sparse and some dense; make them all one kind";
            return Err(Error::Mismatch(reason.into()));
        }

        self.clusters =
            places.iter().fold(self.clusters, |count, &place| count.max(place as usize + 1));
        self.dense.lengthen(self.clusters * self.targets)?;
        for (cluster, &place) in places.iter().enumerate().take(other.clusters) {
            for target in 0..self.targets {
                self.dense.add_row(
                    place as usize * self.targets + target,
                    1.0,
                    &other.dense,
                    cluster * self.targets + target,
                );
            }
        }
        self.reserve_recent(other.sparse.len() + other.recent.len() + other.latest.len())?;
        self.recent.extend(other.sparse_terms().map(|(theirs, term)| {
            let [cluster, column] = unpacked(theirs);
            (key(places[cluster], column), term)
        }));
        Ok(())
    }

    /// Those of every window of `length` consecutive clusters. The windows overhang both ends.
    pub fn in_windows(&self, length: usize, workers: &Workers) -> Result<Self> {
        let add_later = |totals: &mut Self, other: &Self, delay: usize| {
            workers.check()?;
            totals.add(other, &(0..NO_KEY).skip(delay).take(other.clusters).collect::<Vec<_>>())
        };
        let copy = |totals: &Self| {
            let mut copy = Self {
                origin: self.origin.clone(),
                ..Self::zeros(0, self.targets, self.dense.width())?
            };
            add_later(&mut copy, totals, 0).map(|()| copy)
        };
        // Each binary digit of the length doubles the windows, and a 1 lengthens them by one more.
        let mut windows = copy(self)?;
        for digit in (0..length.ilog2()).rev() {
            let so_far = length >> (digit + 1);
            let half = copy(&windows)?;
            add_later(&mut windows, &half, so_far)?;
            if (length >> digit) % 2 == 1 {
                add_later(&mut windows, self, 2 * so_far)?;
            }
        }
        Ok(windows)
    }

    /// One target's sparse totals by cluster, with each one's in order.
    fn sparse_rows(
        &self,
        target: usize,
        columns: usize,
        workers: &Workers,
    ) -> Result<Sparse<'static>> {
        Sparse::from_entries((self.clusters, columns), Vec::new(), |visit| {
            for (key, term) in self.sparse_terms() {
                let [cluster, column] = unpacked(key);
                if column % self.targets == target {
                    visit(cluster, column / self.targets, term);
                }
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
        let products = self.products_about_origin(target, covariance, workers)?;
        if self.origin.is_empty() {
            return Ok(products);
        }
        Ok(moved(&products, &self.origin.iter().copied().collect(), &covariance.means))
    }

    fn products_about_origin(
        &self,
        target: usize,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<Triangle> {
        let size = 1 + covariance.gram().size();
        require_memory(Moments::working_bytes(size, size, workers.threads()))?;
        if self.dense.width() > 0 {
            let of_target =
                Slice::from(target.min(self.dense.count())..).step_by(self.targets.cast_signed());
            let own = self.dense.view().slice_axis_move(Axis(0), of_target);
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
        Ok(products)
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
