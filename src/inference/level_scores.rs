//! Sums of the scores by level, which spare each row the square of the dummies' number.
//!
//! A row's term is its score times its *smoothed* score: its own, or over time a blend of its
//! neighbours'. A dummy, even with the effects out, depends on the row's levels alone. So its
//! products follow from each level's sum of the smoothed scores.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::{Design, LevelledRows};
use super::level_products::LevelProducts;
use crate::error::Result;
use crate::kernels::{PaddedRows, Triangle, TwoWord, Workers, product};
use crate::plan::sums_scores_by_level;
use crate::state::{Column, raw_products};

/// Which of the scores' products come from sums by level.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SummedByLevel {
    /// The number of categories that are summed, with the eliminated ones first.
    pub categories: usize,
    /// How many of those have errors of their own.
    pub listed: usize,
    /// The entries of a centred row that are dummies, in order, each with its level.
    dummies: Vec<(usize, usize)>,
}

/// Some rows, with all that the products of their levels' dummies depend on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Neighbours {
    pub sign: f64,
    pub lags: u64,
    /// The rows before this one count only as the later ones' neighbours.
    pub first: usize,
    /// Rising, and over `lags` apart between two series. Without lags there need be none.
    pub times: Vec<u64>,
    pub factors: Vec<f64>,
    /// By category.
    pub levels: Vec<Vec<u32>>,
}

/// What some rows add, for one set of factors.
pub struct LevelTerms {
    pub rows: Neighbours,
    /// By row, and times the sign.
    pub smoothed: PaddedRows,
}

/// For one set of factors.
#[derive(Clone, Serialize, Deserialize)]
pub struct LevelScores {
    /// For each level, its rows' smoothed scores times their factors.
    sums: PaddedRows,
    /// The products of listed levels with each other are seldom read. So their rows wait, for as long
    /// as they take less memory than those would.
    waiting: Vec<Neighbours>,
    waiting_rows: usize,
    pairs: Option<LevelProducts>,
}

impl SummedByLevel {
    /// For so many sets of factors. Listed levels are summed only `with_levels`.
    pub fn new(design: &Design, sets: usize, with_levels: bool) -> Self {
        let covariance = design.covariance;
        let Some(elimination) = covariance.elimination() else { return Self::default() };
        let listed =
            if with_levels && covariance.lists_levels { covariance.members().len() } else { 0 };
        let as_dummy = |(j, column): (usize, Column)| match column {
            Column::Level(level) if !elimination.cancels[j] => Some((1 + j, level)),
            _ => None,
        };
        let dummies: Vec<_> =
            covariance.reduction.columns().enumerate().filter_map(as_dummy).collect();
        let categories = design.categories.len();
        let is_quicker =
            sums_scores_by_level(dummies.len(), covariance.state(), sets * design.size());
        if is_quicker && covariance.is_well_conditioned() {
            return Self { categories, listed, dummies };
        }
        Self { categories: listed, listed, dummies: Vec::new() }
    }

    /// A span's levels in each category that is summed.
    pub fn levels(&self, design: &Design, span: &LevelledRows) -> Result<Vec<Vec<u32>>> {
        let mut levels: Vec<_> = span.levels.iter().take(self.categories).cloned().collect();
        let eliminated = &design.covariance.roles().eliminated;
        for own in
            (0..self.categories).filter(|own| !self.dummies.is_empty() && !eliminated.contains(own))
        {
            levels.push(design.categories[own].columns_of_rows(span.rows.clone())?);
        }
        Ok(levels)
    }

    fn level_at(&self, entry: usize) -> Option<usize> {
        self.dummies.binary_search_by_key(&entry, |own| own.0).ok().map(|at| self.dummies[at].1)
    }

    /// The products of some rows, with 0 for those of the dummies.
    pub fn products(
        &self,
        rows: ArrayView2<f64>,
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Triangle> {
        if self.dummies.is_empty() {
            return raw_products(rows, is_exact, workers);
        }
        let size = rows.ncols();
        let others: Vec<_> = (0..size).filter(|&entry| self.level_at(entry).is_none()).collect();
        let values =
            Array2::from_shape_fn((rows.nrows(), others.len()), |(i, j)| rows[(i, others[j])]);
        let mut all = Triangle::zeros(size, size);
        raw_products(values.view(), is_exact, workers)?
            .update(|i, j, product| all[(others[i], others[j])] = *product);
        Ok(all)
    }

    /// Once all the rows are in, writes the dummies' products.
    pub fn complete(
        &self,
        products: &mut Triangle,
        scores: &LevelScores,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<()> {
        if self.dummies.is_empty() {
            return Ok(());
        }
        let levels = &covariance.state().levels;
        let sums = scores.sums.matrix();
        let of_effects =
            product(covariance.taken_by_levels()?.matrix().transpose(), sums, workers)?;
        let total = |j: usize| levels.categories[0].clone().map(|level| sums[(level, j)]).sum();
        let totals: Vec<f64> = (0..sums.ncols()).map(total).collect();
        for &(i, level) in &self.dummies {
            for (j, &total) in totals.iter().enumerate() {
                let own = TwoWord::sum_of(sums[(level, j)], of_effects[(i, j)]);
                products[(i, j)] = own - covariance.means.get(i - 1) * total;
            }
        }
        Ok(())
    }
}

impl Neighbours {
    /// Adds `weight` times the products of the rows' dummies, under Bartlett's weights.
    fn add_pairs(
        &self,
        weight: f64,
        count: usize,
        pairs: &mut LevelProducts,
        workers: &Workers,
    ) -> Result<()> {
        /// Each takes some nanoseconds.
        const PAIRS_BETWEEN_CHECKS: usize = 1 << 16;

        let Self { times, factors, levels, .. } = self;
        // A row with a level that the fit never saw is refused once the pass is over.
        let counts = |i: usize| levels.iter().all(|own| (own[i] as usize) < count);
        let counts: Vec<_> = (0..factors.len()).map(counts).collect();
        let slope = ((self.lags + 1) as f64).recip();
        let mut unchecked = 0;
        for i in (self.first..factors.len()).filter(|&i| counts[i]) {
            let own = weight * self.sign * factors[i];
            let is_near = |&j: &usize| self.lags > 0 && times[i] - times[j] <= self.lags;
            let nearest = (0..i).rev().take_while(is_near).last().unwrap_or(i);
            for (done, ours) in levels.iter().enumerate() {
                let a = ours[i] as usize;
                for theirs in &levels[..=done] {
                    pairs.add_to_pair(a, theirs[i] as usize, own * factors[i]);
                }
                for j in (nearest..i).filter(|&j| counts[j]) {
                    let term = own * factors[j] * (1.0 - (times[i] - times[j]) as f64 * slope);
                    for b in levels.iter().map(|theirs| theirs[j] as usize) {
                        pairs.add_to_pair(a, b, if a == b { 2.0 * term } else { term });
                    }
                }
            }
            unchecked += 1 + i - nearest;
            if unchecked > PAIRS_BETWEEN_CHECKS {
                unchecked = 0;
                workers.check()?;
            }
        }
        Ok(())
    }
}

impl LevelScores {
    pub fn zeros(design: &Design) -> Result<Self> {
        let sums = PaddedRows::zeros(design.covariance.state().levels.count(), design.size())?;
        Ok(Self { sums, waiting: Vec::new(), waiting_rows: 0, pairs: None })
    }

    /// The first few categories are `listed`.
    pub fn add_terms(&mut self, terms: LevelTerms, listed: usize, workers: &Workers) -> Result<()> {
        let LevelTerms { mut rows, smoothed } = terms;
        for levels in &rows.levels {
            self.sums.add_to_slots([1, 0], levels, &rows.factors, &smoothed);
        }
        rows.levels.truncate(listed);
        if listed > 0 { self.keep(rows, workers) } else { Ok(()) }
    }

    fn keep(&mut self, rows: Neighbours, workers: &Workers) -> Result<()> {
        /// A row's time, factor and levels take about so many.
        const FLOATS_PER_ROW: usize = 3;

        let count = self.sums.count();
        self.waiting_rows += rows.factors.len();
        self.waiting.push(rows);
        if self.pairs.is_none()
            && FLOATS_PER_ROW * self.waiting_rows > LevelProducts::entries(self.sums.width(), count)
        {
            self.pairs = Some(LevelProducts::zeros(self.sums.width(), count)?);
        }
        let Some(pairs) = &mut self.pairs else { return Ok(()) };
        self.waiting.drain(..).try_for_each(|rows| rows.add_pairs(1.0, count, pairs, workers))
    }

    pub fn add(&mut self, other: &Self, workers: &Workers) -> Result<()> {
        self.sums.add(&other.sums);
        match (&mut self.pairs, &other.pairs) {
            (Some(ours), Some(theirs)) => ours.add_scaled(1.0, theirs),
            (None, theirs) => self.pairs.clone_from(theirs),
            (_, None) => {}
        }
        other.waiting.iter().try_for_each(|rows| self.keep(rows.clone(), workers))
    }

    /// Adds `weight` times all the products that involve listed levels.
    pub fn add_level_products(
        &self,
        weight: f64,
        products: &mut LevelProducts,
        workers: &Workers,
    ) -> Result<()> {
        for level in 0..self.sums.count() {
            products.add_to_kept(level, weight, self.sums.row(level));
        }
        self.pairs.as_ref().inspect(|pairs| products.add_scaled(weight, pairs));
        self.waiting
            .iter()
            .try_for_each(|rows| rows.add_pairs(weight, self.sums.count(), products, workers))
    }
}
