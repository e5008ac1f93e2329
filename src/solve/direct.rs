//! Forms the reduced equations as a dense or a sparse matrix, and factors that.

use super::reduced::{Reduced, Ties};
use crate::error::{Result, require_memory, reserve, zeros};
use crate::kernels::{CountingSort, RoundedCholesky, SparseCholesky, Workers, chunks};

/// The most levels whose equations are factored as a dense matrix, which then takes 34 MB.
pub const MOST_DENSE: usize = 2048;
/// A sparse matrix has this many entries for each level, and a large one also one for each tie.
const MOST_ENTRIES: usize = 64;
/// The rows that one job forms.
const JOB_ROWS: usize = 256;

/// Below the diagonal: a row, a column and a value.
pub type Triplet = (usize, usize, f64);

impl Ties {
    /// For each of so many places, the `owners` that meet it.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn transposed(&self, owners: impl Iterator<Item = usize> + Clone, size: usize) -> Result<Self> {
        let met = owners.clone().flat_map(|owner| self.of(owner).map(|(place, _)| place));
        let mut sort = CountingSort::new(size, met)?;
        let mut places = zeros(sort.len)?;
        let mut shared = zeros(sort.len)?;
        for owner in owners {
            for (place, weight) in self.of(owner) {
                let at = sort.place(place);
                places[at] = owner as u32;
                shared[at] = weight;
            }
        }
        Ok(Self { starts: sort.into_starts(), places, shared })
    }
}

impl Reduced {
    /// The terms that forming the matrix adds up.
    pub fn terms(&self) -> f64 {
        self.movers.iter().map(|&mover| (self.ties.of(mover).len() as f64).powi(2)).sum()
    }

    /// Visits the entries below the diagonal, a band of rows at a time, until `visit` says that it
    /// has had enough. Each row is summed in a dense buffer (Gustavson 1978).
    fn form(
        &self,
        mut visit: impl FnMut(Vec<Triplet>) -> Result<bool> + Send,
        workers: &Workers,
    ) -> Result<bool> {
        let size = self.size();
        let movers = self.ties.transposed(self.movers.iter().copied(), size)?;
        let links = self.links.transposed(0..size, size)?;
        let of_rows = |rows: std::ops::Range<usize>| {
            let mut sums = zeros::<f64>(size)?;
            let mut touched = Vec::new();
            let mut entries = Vec::new();
            for row in rows {
                workers.check()?;
                let mut add = |column: usize, term: f64| {
                    if sums[column] == 0.0 {
                        touched.push(column);
                    }
                    sums[column] += term;
                };
                for (mover, shared) in movers.of(row) {
                    let share = shared * self.units[mover];
                    self.ties.of(mover).for_each(|(column, other)| add(column, -share * other));
                }
                links.of(row).for_each(|(column, shared)| add(column, shared));
                reserve(&mut entries, touched.len())?;
                for column in touched.drain(..) {
                    let sum = std::mem::take(&mut sums[column]);
                    entries.extend((column < row && sum != 0.0).then_some((row, column, sum)));
                }
            }
            Ok(entries)
        };
        let mut jobs = chunks(size, JOB_ROWS.max(size / JOB_ROWS));
        let mut goes_on = Ok(true);
        while goes_on == Ok(true) && jobs.len() > 0 {
            let wave: Vec<_> = jobs.by_ref().take(2 * workers.threads()).collect();
            workers.fold(wave.into_iter(), of_rows, |entries| {
                if goes_on == Ok(true) {
                    goes_on = visit(entries);
                }
            })?;
        }
        goes_on
    }

    /// Factors as many of the `free` levels as keep `least_pivot` of their weight.
    pub fn dense_factor(
        &self,
        free: &[usize],
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<RoundedCholesky> {
        // The levels that are not free share a spare row.
        let mut rows = vec![free.len(); self.size()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = row);
        let at = |a: usize, b: usize| a.max(b) * (a.max(b) + 1) / 2 + a.min(b);
        let mut lower = zeros::<f64>(at(free.len(), free.len()) + 1)?;
        let write = |entries: Vec<Triplet>| {
            for (a, b, entry) in entries {
                lower[at(rows[a], rows[b])] = entry;
            }
            Ok(true)
        };
        self.form(write, workers)?;
        let entry = |a: usize, b: usize| {
            if a == b { self.diagonal[a] } else { lower[at(rows[a], rows[b])] }
        };
        let mut factor = RoundedCholesky::default();
        factor.load(free, entry, least_pivot, workers)?;
        Ok(factor)
    }

    /// `None` unless few enough rows link the levels.
    pub fn sparse_entries(&self, workers: &Workers) -> Result<Option<Vec<Triplet>>> {
        let of_ties = if self.size() > MOST_DENSE { self.work() } else { 0 };
        let most = MOST_ENTRIES * self.size() + of_ties;
        let mut all = Vec::new();
        let keep = |entries: Vec<Triplet>| {
            reserve(&mut all, entries.len())?;
            all.extend(entries);
            Ok(all.len() <= most)
        };
        Ok(self.form(keep, workers)?.then_some(all))
    }

    /// Factors the `free` levels, with the diagonal raised by a share of itself.
    pub fn sparse_factor(
        &self,
        entries: &[Triplet],
        free: &[usize],
        raised: f64,
        workers: &Workers,
    ) -> Result<Option<SparseCholesky>> {
        /// A factor with more than this many times the matrix's entries is slower than iterating.
        const MOST_FILL: usize = 3;
        require_memory(2 * size_of::<Triplet>() * (entries.len() + self.size()))?;
        let mut rows = vec![None; self.size()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = Some(row));
        let raise =
            |(row, &place): (usize, &usize)| (row, row, self.diagonal[place] * (1.0 + raised));
        let below = entries.iter().filter_map(|&(a, b, entry)| Some((rows[a]?, rows[b]?, entry)));
        let lower = free.iter().enumerate().map(raise).chain(below).collect();
        let most = MOST_FILL * entries.len().max(MOST_ENTRIES * free.len());
        SparseCholesky::of(free.len(), lower, most, workers)
    }
}
