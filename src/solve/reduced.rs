//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything in it: in a panel of workers and firms, the workers who move.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::kernels::{RoundedCholesky, SparseCholesky, Workers, dot};
use crate::state::State;

/// The most levels whose equations are factored as a dense matrix, which then takes 34 MB.
pub const MOST_DENSE: usize = 2048;

/// Conjugate gradients stop when the residual has fallen by this.
const TOLERANCE: f64 = 1e-13;
/// A share of a level's weight below this is what two words have rounded.
const ROUNDING: f64 = 1e-26;

const RUN: usize = 256;
/// A sparse matrix has this many entries for each level, and a large one also one for each link.
const MOST_ENTRIES: usize = 64;

/// Its vectors have an entry for each level that remains, and a spare one for all other columns.
pub struct Reduced {
    state: Arc<State>,
    /// What a penalty adds to the weight of each eliminated level.
    ridge: f64,
    /// For each of the state's levels.
    pub places: Vec<usize>,
    pub diagonal: Vec<f64>,
    movers: Vec<usize>,
    /// The weight that two of the levels that remain share.
    links: Vec<(usize, usize, f64)>,
    /// The ties of each run of movers, for conjugate gradients.
    runs: OnceLock<Vec<Vec<Tie>>>,
}

struct Tie {
    /// Within its run.
    mover: u32,
    place: u32,
    shared: f64,
    /// Of the mover's weight.
    share: f64,
}

impl Reduced {
    /// Each category comes with what a penalty adds to its weights. The first is eliminated.
    pub fn new(state: Arc<State>, categories: &[(Range<usize>, f64)]) -> Self {
        let levels = &state.levels;
        let (largest, ridge) = categories[0].clone();
        let rest = categories[1..].iter().flat_map(|(levels, _)| levels.clone());
        let spare = rest.clone().count();
        let mut places = vec![spare; levels.count()];
        rest.clone().enumerate().for_each(|(place, level)| places[level] = place);
        let ridges =
            categories[1..].iter().flat_map(|(own, ridge)| own.clone().map(move |_| *ridge));
        let mut diagonal: Vec<_> = ridges.chain([0.0]).collect();
        let ties = |level: usize| {
            let all =
                levels.links.rounded(level).map(|(partner, shared)| (places[partner], shared));
            all.filter(|&(place, _)| place < spare)
        };
        let mut movers = Vec::new();
        for level in largest.filter(|_| spare > 0) {
            let is_mover = ties(level).nth(1).is_some();
            movers.extend(is_mover.then_some(level));
            if !is_mover && ridge == 0.0 {
                continue;
            }
            let weight = levels.weights.get(level);
            let unit = (weight.hi + ridge).recip();
            for link in levels.links.of(level) {
                let elsewhere =
                    ((weight.hi - link.weight.hi) + (weight.lo - link.weight.lo)) * unit;
                let elsewhere = if elsewhere > ROUNDING { elsewhere } else { 0.0 };
                diagonal[places[link.partner]] += link.weight.hi * (elsewhere + ridge * unit);
            }
        }
        let of_level = |level| ties(level).map(move |(other, shared)| (level, other, shared));
        let links = rest.flat_map(of_level).map(|(a, b, shared)| (places[a], b, shared)).collect();
        Self { state, ridge, places, diagonal, movers, links, runs: OnceLock::new() }
    }

    /// The diagonal entry of an eliminated level.
    #[inline(always)]
    pub fn pivot(&self, level: usize) -> f64 {
        self.state.levels.weights.hi[level] + self.ridge
    }

    /// The number of levels that remain, which is also the spare place.
    pub fn size(&self) -> usize {
        self.diagonal.len() - 1
    }

    /// The levels that remain and that a mover meets, each with the weight that they share.
    #[inline(always)]
    fn ties(&self, mover: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let all = self
            .state
            .levels
            .links
            .rounded(mover)
            .map(|(partner, shared)| (self.places[partner], shared));
        all.filter(|&(place, _)| place < self.size())
    }

    /// Whether forming the matrix costs no more than some steps of conjugate gradients.
    pub fn is_quick_to_form(&self) -> bool {
        /// A step of them costs about as much for each tie as forming this many entries.
        const ENTRIES_PER_TIE: f64 = 200.0;
        /// So many more take no time worth saving.
        const FEW_ENTRIES: f64 = 16e6;

        let counts = self.movers.iter().map(|&level| self.ties(level).count());
        counts.map(|count| count as f64 * (count as f64 - ENTRIES_PER_TIE)).sum::<f64>()
            <= FEW_ENTRIES
    }

    /// Factors as many of the `free` levels as keep `least_pivot` of their weight.
    pub fn factor(
        &self,
        free: &[usize],
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<RoundedCholesky> {
        /// The movers that are worth a matrix of their own.
        const PART: usize = 1 << 14;

        // The levels that are not free share a spare row.
        let mut rows = vec![free.len(); self.diagonal.len()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = row);
        let at = |a: usize, b: usize| a.max(b) * (a.max(b) + 1) / 2 + a.min(b);
        let of_movers = |movers: &[usize]| {
            let mut lower = vec![0.0; at(free.len(), free.len()) + 1];
            let mut ties = Vec::new();
            // The terms wait their turn, so that no mispredicted loop holds up their cache misses.
            let mut terms = Vec::new();
            for (count, &level) in movers.iter().enumerate() {
                ties.clear();
                ties.extend(self.ties(level).map(|(place, shared)| (rows[place], shared)));
                if count % 1024 == 0 || ties.len() > 64 {
                    workers.check()?;
                }
                let unit = self.pivot(level);
                for (done, &(a, shared)) in ties.iter().enumerate() {
                    let share = shared / unit;
                    terms.extend(ties[..done].iter().map(|&(b, other)| (at(a, b), share * other)));
                }
                if terms.len() > 1024 || count + 1 == movers.len() {
                    terms.drain(..).for_each(|(place, term)| lower[place] -= term);
                }
            }
            Ok(lower)
        };
        let (first, second) =
            self.movers.split_at(if self.movers.len() > PART { self.movers.len() / 2 } else { 0 });
        let (mut lower, other) = workers.join(
            || of_movers(second),
            || if first.is_empty() { Ok(Vec::new()) } else { of_movers(first) },
        )?;
        lower.iter_mut().zip(other).for_each(|(sum, term)| *sum += term);
        self.links.iter().for_each(|&(a, b, shared)| lower[at(rows[a], rows[b])] += shared);
        let entry = |a: usize, b: usize| {
            if a == b { self.diagonal[a] } else { lower[at(rows[a], rows[b])] }
        };
        let mut factor = RoundedCholesky::default();
        factor.load(free, entry, least_pivot, workers)?;
        Ok(factor)
    }

    fn most_entries(&self) -> usize {
        MOST_ENTRIES * self.size()
            + if self.size() > MOST_DENSE { self.state.levels.links.len() } else { 0 }
    }

    /// The entries below the diagonal, if few enough rows link the levels.
    pub fn sparse_entries(&self, workers: &Workers) -> Result<Option<Vec<(usize, usize, f64)>>> {
        let (most, mut entries) = (self.most_entries(), IndexMap::<_, f64, RandomState>::default());
        let mut add = |a: usize, b: usize, term: f64| {
            *entries.entry((a.max(b), a.min(b))).or_default() += term;
            entries.len() <= most
        };
        for (count, &level) in self.movers.iter().enumerate() {
            if count % 1024 == 0 || self.state.levels.links.rounded(level).len() > 64 {
                workers.check()?;
            }
            for (done, (a, shared)) in self.ties(level).enumerate() {
                let share = shared / self.pivot(level);
                if !self.ties(level).take(done).all(|(b, other)| add(a, b, -share * other)) {
                    return Ok(None);
                }
            }
        }
        let fits = self.links.iter().all(|&(a, b, shared)| add(a, b, shared));
        Ok(fits.then(|| entries.into_iter().map(|((a, b), entry)| (a, b, entry)).collect()))
    }

    /// Factors the `free` levels, with the diagonal raised by a share of itself.
    pub fn sparse_factor(
        &self,
        entries: &[(usize, usize, f64)],
        free: &[usize],
        raised: f64,
        workers: &Workers,
    ) -> Result<Option<SparseCholesky>> {
        let mut rows = vec![None; self.diagonal.len()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = Some(row));
        let diagonal = free
            .iter()
            .enumerate()
            .map(|(row, &place)| (row, row, self.diagonal[place] * (1.0 + raised)));
        let below = entries.iter().filter_map(|&(a, b, entry)| Some((rows[a]?, rows[b]?, entry)));
        SparseCholesky::of(
            free.len(),
            diagonal.chain(below).collect(),
            3 * entries.len().max(MOST_ENTRIES * free.len()),
            workers,
        )
    }

    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn flattened(&self) -> Vec<Vec<Tie>> {
        let of_mover = |(mover, &level): (u32, &usize)| {
            let weight = self.pivot(level);
            self.ties(level).map(move |(place, shared)| Tie {
                mover,
                place: place as u32,
                shared,
                share: shared / weight,
            })
        };
        self.movers.chunks(RUN).map(|run| (0..).zip(run).flat_map(of_mover).collect()).collect()
    }

    pub fn times(&self, x: &[f64], product: &mut Vec<f64>) {
        product.clear();
        product.extend(self.diagonal.iter().zip(x).map(|(diagonal, x)| diagonal * x));
        // Flat loops, since a mispredicted one for each mover would hold up the cache misses.
        let mut terms = Vec::new();
        let mut totals = Vec::new();
        for run in self.runs.get_or_init(|| self.flattened()) {
            terms.clear();
            terms.extend(run.iter().map(|tie| tie.shared * x[tie.place as usize]));
            totals.clear();
            totals.resize(RUN, 0.0);
            run.iter().zip(&terms).for_each(|(tie, term)| totals[tie.mover as usize] += term);
            for (tie, term) in run.iter().zip(&terms) {
                product[tie.place as usize] -= tie.share * (totals[tie.mover as usize] - term);
            }
        }
        for &(a, b, shared) in &self.links {
            product[a] += shared * x[b];
            product[b] += shared * x[a];
        }
    }

    /// Solves in place for the `free` levels, and gives the others 0: conjugate gradients, with the
    /// diagonal as the preconditioner.
    pub fn solve(&self, free: &[usize], b: &mut [f64], workers: &Workers) -> Result<()> {
        // Rounding can hold the last digits back, and the caller's refinement regains those.
        if self.descend(free, b, 1000 + 20 * free.len(), workers)? <= TOLERANCE {
            return Ok(());
        }
        let reason = "the levels are linked too weakly to tell their effects apart; even out the \
                      weights, or drop a category";
        Err(Error::unavailable("the fit", reason))
    }

    /// Whether the levels are so well linked that `solve` takes few steps.
    pub fn is_quick_to_solve(&self, free: &[usize], workers: &Workers) -> Result<bool> {
        const FEW_STEPS: usize = 50;
        /// The residual's square must have fallen by this within those.
        const FALL: f64 = 1e-10;

        let mut random = fastrand::Rng::with_seed(0);
        let mut point = vec![0.0; self.diagonal.len()];
        let mut b = Vec::new();
        for &place in free {
            point[place] = random.f64() - 0.5;
        }
        self.times(&point, &mut b);
        Ok(self.descend(free, &mut b, FEW_STEPS, workers)? <= FALL)
    }

    /// Returns the share of the residual's square that is left.
    fn descend(
        &self,
        free: &[usize],
        b: &mut [f64],
        steps: usize,
        workers: &Workers,
    ) -> Result<f64> {
        let mut scales = vec![0.0; b.len()];
        for &level in free {
            scales[level] = self.diagonal[level].recip();
        }
        let mut residual = b.to_vec();
        let mut product = Vec::new();
        let size = |r: &[f64]| r.iter().zip(&scales).map(|(r, scale)| r * scale * r).sum::<f64>();
        let mut direction: Vec<_> = b.iter().zip(&scales).map(|(b, scale)| b * scale).collect();
        let first = size(b);
        let mut left = size(b);
        b.fill(0.0);
        for _ in 0..steps {
            if left <= TOLERANCE * TOLERANCE * first {
                break;
            }
            workers.check()?;
            self.times(&direction, &mut product);
            let rate = left / dot(&direction, &product);
            if !(rate > 0.0 && rate.is_finite()) {
                break;
            }
            b.iter_mut().zip(&direction).for_each(|(x, direction)| *x += rate * direction);
            residual.iter_mut().zip(&product).for_each(|(r, product)| *r -= rate * product);
            let momentum = size(&residual) / left;
            for ((direction, r), scale) in direction.iter_mut().zip(&residual).zip(&scales) {
                *direction = r * scale + momentum * *direction;
            }
            left *= momentum;
        }
        Ok(if first > 0.0 { left / first } else { 0.0 })
    }
}
