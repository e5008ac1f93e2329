//! Forms the reduced equations as a dense or a sparse matrix, and factors that.

use super::contribution::Part;
use super::reduced::Reduced;
use crate::error::{Result, require_memory, reserve, zeros};
use crate::kernels::{CountingSort, RoundedCholesky, SparseCholesky, Workers, chunks, fetch_entry};

/// The most levels whose equations are factored as a dense matrix, which then takes 34 MB.
pub const MOST_DENSE: usize = 2048;
/// A sparse matrix has this many entries for each level, and a large one also one for each tie.
const MOST_ENTRIES: usize = 64;
/// The rows that one job forms.
const JOB_ROWS: usize = 256;

/// Below the diagonal: a row, a column and a value. Two at one place add up.
pub type Triplet = (usize, usize, f64);

/// A part's ties with movers, in the order of their places.
struct TiesByPlace<'a> {
    part: &'a Part,
    /// Each as the mover, and its turn among that one's ties.
    ties: Vec<[u32; 2]>,
    starts: Vec<usize>,
}

impl<'a> TiesByPlace<'a> {
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn new(part: &'a Part, places: usize) -> Result<Self> {
        let of_movers = part.movers.iter().flat_map(|&mover| part.ties.of(mover));
        let mut sort = CountingSort::new(places, of_movers.map(|(place, _)| place))?;
        let mut ties = zeros(sort.len)?;
        for &mover in &part.movers {
            for (turn, (place, _)) in (0..).zip(part.ties.of(mover)) {
                ties[sort.place(place)] = [mover as u32, turn];
            }
        }
        Ok(Self { part, ties, starts: sort.into_starts() })
    }

    /// Gives `add` the movers' terms of a row, with their columns. `units` are all the eliminated levels'.
    #[inline(always)]
    fn add_terms(&self, row: usize, units: &[f64], mut add: impl FnMut(usize, f64)) {
        let units = &units[self.part.owners.clone()];
        for &[mover, turn] in &self.ties[self.starts[row]..self.starts[row + 1]] {
            // Each pair of a mover's ties is met once, from the earlier.
            let mut later = self.part.ties.after(mover as usize, turn as usize);
            let share = later.next().map_or(0.0, |(_, shared)| shared * units[mover as usize]);
            later.for_each(|(column, other)| add(column, -share * other));
        }
    }
}

impl Reduced {
    /// The entries below the diagonal, or `None` unless few enough rows link the levels. Each row is
    /// summed in a dense buffer (Gustavson 1978).
    pub fn sparse_entries(&self, workers: &Workers) -> Result<Option<Vec<Triplet>>> {
        let size = self.size();
        let mut sorted = Vec::new();
        workers.fold(
            self.parts.iter(),
            |part| TiesByPlace::new(part, size),
            |own| sorted.push(own),
        )?;
        let of_rows = |rows: std::ops::Range<usize>| {
            let mut sums = zeros::<f64>(size)?;
            let mut touched = zeros::<usize>(size)?;
            let mut is_touched = zeros::<bool>(size)?;
            let mut entries = Vec::new();
            for row in rows {
                workers.check()?;
                let sums = &mut sums[..];
                let touched = &mut touched[..];
                let is_touched = &mut is_touched[..];
                let mut count = 0;
                let mut add = |column: usize, term: f64| {
                    if !is_touched[column] {
                        is_touched[column] = true;
                        touched[count] = column;
                        count += 1;
                    }
                    sums[column] += term;
                };
                for part in &sorted {
                    part.add_terms(row, &self.units, &mut add);
                }
                self.formed.of(row).for_each(|(column, shared)| add(column, shared));
                reserve(&mut entries, count)?;
                for &column in &touched[..count] {
                    is_touched[column] = false;
                    let sum = std::mem::take(&mut sums[column]);
                    entries.extend((sum != 0.0).then_some((row.max(column), row.min(column), sum)));
                }
            }
            Ok(entries)
        };
        let mut jobs = chunks(size, JOB_ROWS.max(size / JOB_ROWS));
        let most = MOST_ENTRIES * size + if size > MOST_DENSE { self.work } else { 0 };
        let mut all = Vec::new();
        while all.len() <= most && jobs.len() > 0 {
            let wave: Vec<_> = jobs.by_ref().take(2 * workers.threads()).collect();
            let mut done = Vec::new();
            workers.fold(wave.into_iter(), of_rows, |entries| done.push(entries))?;
            for entries in done {
                reserve(&mut all, entries.len())?;
                all.extend(entries);
            }
        }
        Ok((all.len() <= most).then_some(all))
    }

    /// Factors as many of the `free` levels as keep `least_pivot` of their weight.
    pub fn dense_factor(
        &self,
        free: &[usize],
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<RoundedCholesky> {
        /// So many outweigh a second thread, and a second matrix.
        const MANY_TERMS: f64 = 2e6;
        /// They take a few milliseconds.
        const TERMS_BETWEEN_CHECKS: usize = 1 << 22;
        /// A term waits for so many others, while its entry is fetched.
        const DELAY: usize = 32;

        // The levels that are not free share a spare row.
        let mut rows = vec![free.len(); self.size()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = row);
        let at = |a: usize, b: usize| a.max(b) * (a.max(b) + 1) / 2 + a.min(b);
        let parts = if self.terms > MANY_TERMS { 2 } else { 1 };
        let of_part = |part: usize| {
            let mut lower = zeros::<f64>(at(free.len(), free.len()) + 1)?;
            let sums = &mut lower[..];
            let mut ties = Vec::new();
            let mut waiting = [(0, 0.0); DELAY];
            let mut turn = 0;
            let mut unchecked = 0;
            for mover in self.movers().skip(part).step_by(parts) {
                ties.clear();
                let located =
                    |(place, shared): (usize, f64)| (rows[place], at(rows[place], 0), shared);
                ties.extend(self.ties_of(mover).map(located));
                for (done, &(a, row_of_a, shared)) in ties.iter().enumerate() {
                    let share = shared * self.units[mover];
                    for &(b, row_of_b, other) in &ties[..done] {
                        let entry = (row_of_a + b).max(row_of_b + a);
                        fetch_entry(sums, entry);
                        let (earlier, term) =
                            std::mem::replace(&mut waiting[turn % DELAY], (entry, share * other));
                        sums[earlier] -= term;
                        turn += 1;
                    }
                }
                unchecked += ties.len().pow(2);
                if unchecked > TERMS_BETWEEN_CHECKS {
                    unchecked = 0;
                    workers.check()?;
                }
            }
            for (entry, term) in waiting {
                sums[entry] -= term;
            }
            for owner in (part..self.size()).step_by(parts) {
                self.formed
                    .of(owner)
                    .for_each(|(place, shared)| sums[at(rows[owner], rows[place])] += shared);
            }
            Ok(lower)
        };
        let mut lower = Vec::new();
        workers.fold(0..parts, of_part, |mut part| {
            part.iter_mut().zip(&lower).for_each(|(sum, term)| *sum += term);
            lower = part;
        })?;
        let entry = |a: usize, b: usize| {
            if a == b { self.diagonal[a] } else { lower[at(rows[a], rows[b])] }
        };
        RoundedCholesky::pivoted(free, entry, least_pivot, workers)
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
