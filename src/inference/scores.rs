//! The pass over a fit's residuals. A row's score is its weighted residual times its centred columns.
//!
//! Those are measured from their means, even without an intercept, so that offsets cost no digits.

use std::ops::Range;
use std::sync::OnceLock;

use super::design::{Design, LevelledRows, TargetLine};
use super::tally::Tally;
use crate::error::{Result, require_memory};
use crate::kernels::{Summand, Workers, chunks, dot, positions, vectorised};
use crate::table::Rows;

/// Within this of 1, float64 leaves one less a leverage under eleven digits.
pub const NEAR_ONE: f64 = 1e-5;
/// A squared residual below this many variances may be one that the fit makes 0.
const NO_RESIDUAL: f64 = 1e-8;
/// The same among several eliminated categories, where each such row may cost a solve.
const NO_RESIDUAL_IN_NETWORK: f64 = 1e-16;
/// A row with a smaller share of every listed coefficient's variance does those no harm.
const HARMLESS_SHARE: f64 = 1e-6;

pub struct Scores<'a> {
    pub design: &'a Design<'a>,
    pub rows: &'a Rows<'a>,
    predictors: Vec<TargetLine<'a>>,
    /// Whether each residual is divided by one less its leverage.
    is_jackknife: bool,
    /// Whether these are the rows that the fit itself read.
    pub is_whole: bool,
    tally: OnceLock<Tally>,
}

pub struct Chunk {
    pub span: LevelledRows,
    pub weights: Vec<f64>,
    /// For each target, with 0 in the rows that don't count.
    pub residuals: Vec<Vec<f64>>,
    /// For each target, the rows' weighted residuals over its sigma.
    pub factors: Vec<Vec<f64>>,
    /// For the jackknife alone.
    pub leverages: Vec<f64>,
    /// These are offsets into the chunk: of the rows with no residual to speak of...
    pub fitted: Vec<usize>,
    /// ...and of those with a leverage near 1 that are not alone in a level.
    pub near_one: Vec<usize>,
}

impl<'a> Scores<'a> {
    pub fn new(
        design: &'a Design<'a>,
        rows: &'a Rows<'a>,
        is_jackknife: bool,
        is_whole: bool,
    ) -> Result<Self> {
        let covariance = design.covariance;
        let targets = covariance.state().targets();
        require_memory(targets * 16 * (covariance.state().levels.count() + 4 * design.size()))?;
        let predictors = (0..targets).map(|target| covariance.predictor(target)).collect();
        Ok(Self { design, rows, predictors, is_jackknife, is_whole, tally: OnceLock::new() })
    }

    pub fn targets(&self) -> usize {
        self.predictors.len()
    }

    pub fn into_tally(self) -> Tally {
        self.tally.into_inner().unwrap_or_default()
    }

    /// Works on chunks of at least `least` rows, and folds the results in order.
    pub fn pass<T: Send>(
        &self,
        least: usize,
        work: impl Fn(Chunk) -> Result<T> + Sync,
        fold: impl FnMut(T) -> Result<()> + Send,
        workers: &Workers,
    ) -> Result<()> {
        let of_chunk = |rows, tally: &mut Tally| work(self.chunk(rows, tally, workers)?);
        self.fold(least, self.design.chunks(least), of_chunk, fold, workers)
    }

    /// Adds the chunks to sums with so many `slots`. A few long parts of the rows each have their own.
    pub fn sum_in_parts<T: Send>(
        &self,
        slots: usize,
        no_sums: impl Fn() -> Result<T> + Sync,
        add_chunk: impl Fn(&mut T, Chunk) -> Result<()> + Sync,
        add: impl Fn(&mut T, T) -> Result<()> + Sync,
        workers: &Workers,
    ) -> Result<T> {
        /// A part outweighs its own sums, and a thread's start.
        const ROWS_PER_SLOT: usize = 3;
        const FEWEST_ROWS: usize = 1 << 13;
        const MOST_PARTS: usize = 8;
        // Wide sums take longer to clear and to add, though not so long as to idle a second thread.
        let lines = 1 + self.design.size().div_ceil(8);
        let for_width =
            (ROWS_PER_SLOT * slots).saturating_mul(lines).min(self.rows.len().div_ceil(2));
        let part_rows = (ROWS_PER_SLOT * slots)
            .max(for_width)
            .max(FEWEST_ROWS)
            .max(self.rows.len().div_ceil(MOST_PARTS));
        // The sums and the next chunk take their share of the cache too.
        let chunk_rows = self.design.chunk_rows().div_ceil(2);
        let of_part = |part: Range<usize>, tally: &mut Tally| {
            let mut sums = no_sums()?;
            for start in part.clone().step_by(chunk_rows) {
                workers.check()?;
                add_chunk(
                    &mut sums,
                    self.chunk(start..part.end.min(start + chunk_rows), tally, workers)?,
                )?;
            }
            Ok(sums)
        };
        let mut total = None;
        let fold = |sums| {
            if let Some(total) = &mut total {
                add(total, sums)
            } else {
                total = Some(sums);
                Ok(())
            }
        };
        self.fold(0, chunks(self.rows.len(), part_rows), of_part, fold, workers)?;
        total.map_or_else(no_sums, Ok)
    }

    /// The jobs read chunks of at least `least` rows.
    fn fold<T: Send>(
        &self,
        least: usize,
        jobs: impl ExactSizeIterator<Item = Range<usize>> + Send,
        work: impl Fn(Range<usize>, &mut Tally) -> Result<T> + Sync,
        mut fold: impl FnMut(T) -> Result<()> + Send,
        workers: &Workers,
    ) -> Result<()> {
        let longest = self.design.chunks(least).next().map_or(0, |rows| rows.len());
        let width = 2 * self.targets() + 3 * self.design.size();
        require_memory(8 * longest * width * 2 * workers.threads())?;
        let mut total = Tally::default();
        let mut outcome = Ok(());
        let of_job = |rows| {
            let mut tally = Tally::default();
            Ok((work(rows, &mut tally)?, tally))
        };
        workers.fold(jobs, of_job, |(done, tally)| {
            total.add(&tally);
            outcome = outcome.clone().and_then(|()| fold(done));
        })?;
        drop(self.tally.set(total));
        outcome
    }

    fn chunk(&self, rows: Range<usize>, total: &mut Tally, workers: &Workers) -> Result<Chunk> {
        let design = self.design;
        let mut chunk = Chunk {
            weights: design.weights(self.rows, rows.clone(), self.is_whole)?,
            span: design.span(rows)?,
            residuals: Vec::new(),
            factors: Vec::new(),
            leverages: Vec::new(),
            fitted: Vec::new(),
            near_one: Vec::new(),
        };
        let largest = self.add_residuals(&mut chunk);
        let counts = |&i: &usize| chunk.weights[i] > 0.0;
        let rows = chunk.weights.iter().filter(|&&weight| weight > 0.0).count() as u64;
        let mut tally = Tally { rows, ..Tally::default() };
        if !self.is_whole {
            tally.sums = self.fingerprint(&chunk);
        }
        if design.covariance.optimal_targets().any(|target| design.covariance.sigma(target) > 0.0) {
            let is_fitted = |square: &f64| *square <= NO_RESIDUAL;
            let fitted = positions(largest.len(), |run| largest[run].iter().map(is_fitted));
            chunk.fitted = fitted.into_iter().filter(counts).collect();
        }
        let suspects = if self.is_jackknife {
            self.jackknife(&mut chunk, workers)?
        } else {
            chunk.fitted.clone()
        };
        for i in suspects {
            match design.singleton_level(chunk.span.rows.start + i, chunk.weights[i]) {
                Some(level) => tally.singletons.push(level),
                None => chunk.near_one.push(i),
            }
        }
        if !self.is_jackknife {
            if chunk.span.levels.len() > 1 {
                chunk.near_one.retain(|&i| largest[i] <= NO_RESIDUAL_IN_NETWORK);
            }
            chunk.near_one = self.confirm_near_one(&chunk, workers)?;
        }
        tally.near_one = chunk.near_one.len() as u64;
        total.add(&tally);
        Ok(chunk)
    }

    /// Returns each row's largest squared residual, in units of its variance.
    fn add_residuals(&self, chunk: &mut Chunk) -> Vec<f64> {
        let mut largest = vec![0.0f64; chunk.weights.len()];
        for (target, predictor) in self.predictors.iter().enumerate() {
            let sigma = self.design.covariance.sigma(target);
            let unit = if sigma > 0.0 { sigma.recip() } else { 0.0 };
            let mut residuals = self.design.residuals(predictor, self.rows.y, &chunk.span);
            let less = &self.design.covariance.optimum(target).less;
            for (factor, earlier) in less.iter().zip(&chunk.residuals) {
                residuals.iter_mut().zip(earlier).for_each(|(own, theirs)| *own -= factor * theirs);
            }
            // An imposed fit's residual need not be 0 where the leverage is 1.
            let telling = if less.is_empty() { unit } else { 0.0 };
            let mut factors = vec![0.0; residuals.len()];
            let rows = residuals.iter_mut().zip(&chunk.weights).zip(&mut factors).zip(&mut largest);
            vectorised(
                #[inline(always)]
                || {
                    for (((residual, &weight), factor), largest) in rows {
                        *residual = if weight > 0.0 { *residual } else { 0.0 };
                        *factor = weight * (*residual * unit);
                        *largest = largest.max(*factor * (*residual * telling));
                    }
                },
            );
            chunk.residuals.push(residuals);
            chunk.factors.push(factors);
        }
        largest
    }

    /// The sums of a `Tally`.
    fn fingerprint(&self, chunk: &Chunk) -> Vec<f64> {
        let x = self.design.x();
        let origin = &self.design.covariance.gram().centre.hi[..x.columns()];
        let mut sums = vec![chunk.weights.iter().sum()];
        for residuals in &chunk.residuals {
            let weighted: Vec<_> =
                residuals.iter().zip(&chunk.weights).map(|(e, w)| e * w).collect();
            sums.push(dot(&weighted, residuals));
            sums.extend(x.column_sums(chunk.span.rows.clone(), origin, &weighted, Summand::Plain));
        }
        sums
    }

    /// Divides each factor by one less its leverage. Returns the rows that are too near 1 for that.
    fn jackknife(&self, chunk: &mut Chunk, workers: &Workers) -> Result<Vec<usize>> {
        let mut leverages = self.design.leverages(&chunk.span, workers)?.1;
        vectorised(
            #[inline(always)]
            || {
                for (leverage, &weight) in leverages.iter_mut().zip(&chunk.weights) {
                    *leverage = if weight > 0.0 { *leverage * weight } else { f64::NAN };
                }
                for factors in &mut chunk.factors {
                    for (factor, leverage) in factors.iter_mut().zip(&leverages) {
                        let left = 1.0 - leverage;
                        *factor = if left > NEAR_ONE { *factor / left } else { 0.0 };
                    }
                }
            },
        );
        let is_near_one = |leverage: &f64| 1.0 - leverage <= NEAR_ONE;
        let near_one = positions(leverages.len(), |run| leverages[run].iter().map(is_near_one));
        chunk.leverages = leverages;
        Ok(near_one)
    }

    /// Among the chunk's suspects, those that have such a leverage and bear on some error.
    fn confirm_near_one(&self, chunk: &Chunk, workers: &Workers) -> Result<Vec<usize>> {
        /// Setting out to whiten some rows takes as long as whitening so many.
        const MOST_GAP: usize = 32;

        let design = self.design;
        let first = chunk.span.rows.start;
        let mut harmful = Vec::new();
        for run in chunk.near_one.chunk_by(|a, b| b - a <= MOST_GAP) {
            let span = design.span(first + run[0]..first + run[run.len() - 1] + 1)?;
            let (whitened, leverages) = design.whitened(&span)?;
            for &i in run {
                let at = i - run[0];
                let share = chunk.weights[i] * (leverages[at] + whitened[(0, at)].powi(2));
                let is_harmless = share < HARMLESS_SHARE && !design.covariance.has_listed_levels();
                harmful.extend((!is_harmless).then_some((i, leverages[at])));
            }
        }
        // The other chunks are taken to have as many.
        let count = harmful.len() * self.rows.len().div_ceil(chunk.weights.len().max(1));
        let elimination = design.covariance.elimination();
        let wants_table = elimination.is_some_and(|own| own.network.repays_leverage_table(count));
        let table = if wants_table { design.covariance.level_leverage(workers)? } else { None };
        let mut found = Vec::new();
        for (i, of_kept) in harmful {
            let leverage = of_kept + design.level_leverage(&chunk.span, i, table, workers)?;
            found.extend((1.0 - chunk.weights[i] * leverage <= NEAR_ONE).then_some(i));
        }
        Ok(found)
    }
}
