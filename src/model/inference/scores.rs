//! The pass that robust errors take. A row's score is its weighted residual times `[1, x]`.
//!
//! Like moments, the sums of different batches add up, so lazy sources and Dask make it too.

use std::ops::Range;

use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

use super::clusters::Clusterings;
use super::design::{Design, Line};
use super::meat::{Direction, Meat};
use super::serial::Serial;
use crate::data::{Batch, Rows, Storage, Table};
use crate::error::{Error, Result, zeros};
use crate::kernels::{Triangle, TwoWord, Workers, vectorised};
use crate::model::{Model, Observer};
use crate::moments::{Moments, raw_products};
use crate::settings::{Cov, Unseen};

const WHAT: &str = "cov";
/// Within this of 1, a leverage is 1.
pub const FULL_LEVERAGE: f64 = 1e-9;

#[derive(Clone, Serialize, Deserialize)]
pub struct ScoreSums {
    rows: u64,
    /// Each target's squared residuals, in units of its variance.
    squares: Vec<f64>,
    /// What the rows of leverage 1 alone determine.
    blind: Vec<Direction>,
    sums: Sums,
}

#[derive(Clone, Serialize, Deserialize)]
enum Sums {
    /// The products of each row's score with itself, for each target.
    Own(Vec<Triangle>),
    Serial(Serial),
    Clustered(Box<Clusterings>),
}

/// Each row's weighted residuals over their targets' sigma, and whether it counts.
pub struct Scores<'a> {
    pub design: &'a Design<'a>,
    pub rows: &'a Rows<'a>,
    /// A column for each target.
    pub factors: Array2<f64>,
    pub counts: Vec<bool>,
}

impl Model {
    /// Whether the errors need a pass over the rows, once the answer is known.
    pub fn needs_scores(&self) -> bool {
        self.settings.cov != Cov::Classical && self.settings.bars_errors().is_none()
    }

    /// The sums over a batch, which `is_whole` if it is the one that `fit` read.
    pub fn score_sums(
        &self,
        batch: &Batch,
        is_whole: bool,
        observer: &dyn Observer,
    ) -> Result<ScoreSums> {
        let (settings, workers) = (&self.settings, &self.workers(observer)?);
        let (schema, covariance) =
            (&self.learned()?.schema, self.covariance_at_optimum(WHAT, workers)?);
        if !is_whole {
            schema.check(batch, &crate::model::Unobserved)?;
        }
        settings.check_groups(batch.groups.len())?;
        let lags = settings.lags_for(self.rows_seen())?;
        if settings.cov == Cov::Hc3 {
            covariance.require_leverage("cov=\"HC3\"", workers)?;
        }
        let design = &self.design_for(covariance, &batch.x, Unseen::Nan)?;
        let rows = &Rows::new(batch, settings.missing, workers)?.with_x(Some(design.x()));
        let (count, targets) = (rows.len(), schema.targets.count);
        let factors = Array2::from_shape_vec((count, targets), zeros(count * targets)?)
            .expect("it was sized so");
        let mut scores = Scores { design, rows, factors, counts: zeros(count)? };
        let (squares, blind) = scores.fill(settings.cov == Cov::Hc3, is_whole, workers)?;
        let sums = match settings.cov {
            Cov::Cluster => Sums::Clustered(Box::new(Clusterings::of(
                &scores,
                (batch, schema),
                is_whole,
                workers,
            )?)),
            Cov::Hac => Sums::Serial(Serial::of(&scores, lags, workers)?),
            _ => Sums::Own(scores.own_products(|_| true, workers)?),
        };
        let rows = scores.counts.iter().filter(|&&counts| counts).count() as u64;
        Ok(ScoreSums { rows, squares, blind, sums })
    }

    /// Completes a fit with the sums over all its rows.
    pub fn take_score_sums(&self, all: &ScoreSums, observer: &dyn Observer) -> Result<()> {
        let (learned, workers) = (self.learned()?, &self.workers(observer)?);
        let covariance = self.covariance_at_optimum(WHAT, workers)?;
        let agrees = |(target, &squares): (usize, &f64)| {
            let is_noise = covariance.is_exact(target) || covariance.df_resid == 0;
            is_noise || (squares / covariance.df_resid as f64 - 1.0).abs() < 1e-3
        };
        if all.rows != learned.rows || !all.squares.iter().enumerate().all(agrees) {
            let reason = format!(
                "X gave other rows when it was read again for the errors ({}, and {} before); make it \
                 repeatable, or collect it first",
                all.rows, learned.rows
            );
            return Err(Error::unavailable(WHAT, reason));
        }
        let mut meat = Meat::new(covariance.parameters(), all.blind.clone());
        match &all.sums {
            Sums::Own(products) => meat.products.clone_from(products),
            Sums::Serial(serial) => meat.products.clone_from(&serial.products),
            Sums::Clustered(sums) => {
                sums.finish(&mut meat, (&learned.schema, &self.settings), covariance, workers)?
            }
        }
        drop(learned.meat.set(meat));
        Ok(())
    }
}

impl ScoreSums {
    /// Adds the rows that come next.
    pub fn add(&mut self, next: &Self) -> Result<()> {
        self.rows += next.rows;
        self.squares.iter_mut().zip(&next.squares).for_each(|(sum, term)| *sum += term);
        self.blind.extend_from_slice(&next.blind);
        match (&mut self.sums, &next.sums) {
            (Sums::Own(ours), Sums::Own(theirs)) => add_products(ours, theirs),
            (Sums::Serial(ours), Sums::Serial(theirs)) => {
                ours.add(theirs, &Workers::new(Some(1), |_| Ok(())))?
            }
            (Sums::Clustered(ours), Sums::Clustered(theirs)) => ours.add(theirs)?,
            _ => return Err(Error::Mismatch("these sums are for different kinds of cov".into())),
        }
        Ok(())
    }
}

pub fn add_products(totals: &mut [Triangle], terms: &[Triangle]) {
    totals.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
}

impl Scores<'_> {
    pub fn targets(&self) -> usize {
        self.factors.ncols()
    }

    pub fn no_products(&self) -> Vec<Triangle> {
        let size = self.design.x().columns() + 1;
        vec![Triangle::zeros(size, size); self.targets()]
    }

    /// Works out the factors. Returns their squares over the weights, and the blind directions.
    fn fill(
        &mut self,
        is_hc3: bool,
        is_checked: bool,
        workers: &Workers,
    ) -> Result<(Vec<f64>, Vec<Direction>)> {
        let Self { design, rows, factors, counts } = self;
        let (covariance, targets) = (design.covariance, factors.ncols());
        let unit = |target| {
            Some(covariance.sigma(target)).filter(|&sigma| sigma > 0.0).map_or(0.0, f64::recip)
        };
        let lines: Vec<(Line, f64)> = (0..targets).map(|t| (covariance.line(t), unit(t))).collect();
        // A row of leverage 1 has no residual, so only those with a small one are looked at. That
        // costs more among several absorbed categories.
        let is_costly =
            covariance.absorbed.as_ref().is_some_and(|own| own.network.categories.len() > 1);
        let suspect = if is_costly { 1e-16 } else { 1e-8 };
        let (mut factors, mut counts) =
            (factors.as_slice_mut().unwrap_or_default(), &mut counts[..]);
        let jobs = design.chunks(0).map(|range| {
            let own = factors.split_off_mut(..range.len() * targets).unwrap_or_default();
            (own, counts.split_off_mut(..range.len()).unwrap_or_default(), range)
        });
        let fill_chunk = |(factors, counts, range): (&mut [f64], &mut [bool], Range<usize>)| {
            let weights = design.weights(rows, range.clone(), is_checked)?;
            let (mut squares, mut largest) = (Vec::new(), vec![0.0f64; range.len()]);
            for (target, (line, unit)) in lines.iter().enumerate() {
                let (residuals, mut sum) = (design.residuals(line, rows.y, range.clone())?, 0.0);
                for (i, (&weight, residual)) in weights.iter().zip(residuals).enumerate() {
                    let scaled = if weight > 0.0 { residual * unit } else { 0.0 };
                    let square = weight * scaled * scaled;
                    (factors[i * targets + target], sum) = (weight * scaled, sum + square);
                    largest[i] = largest[i].max(square);
                }
                squares.push(sum);
            }
            counts.iter_mut().zip(&weights).for_each(|(counts, &weight)| *counts = weight > 0.0);
            if is_hc3 {
                let leverages = design.leverages(range.clone(), workers)?.1;
                for ((factors, weight), leverage) in
                    factors.chunks_mut(targets).zip(&weights).zip(leverages)
                {
                    let left = 1.0 - weight * leverage;
                    factors
                        .iter_mut()
                        .for_each(|f| *f = if left > FULL_LEVERAGE { *f / left } else { 0.0 });
                }
            }
            let mut blind = Vec::new();
            for i in (0..range.len()).filter(|&i| counts[i] && largest[i] <= suspect) {
                if lines.iter().any(|&(_, unit)| unit > 0.0) {
                    blind.extend(design.blind_direction(range.start + i, weights[i], workers)?);
                }
            }
            Ok((squares, blind))
        };
        let (mut squares, mut blind) = (vec![0.0; targets], Vec::new());
        workers.fold(jobs, fill_chunk, |(own, found)| {
            squares.iter_mut().zip(own).for_each(|(sum, term)| *sum += term);
            blind.extend(found);
        })?;
        Ok((squares, blind))
    }

    /// One target's scores for the rows in `range`, in place of their `centred` values. Those
    /// that are not `wanted` get zeros.
    pub fn scale(
        &self,
        centred: &mut Array2<f64>,
        range: Range<usize>,
        target: usize,
        wanted: impl Fn(usize) -> bool,
    ) {
        let factors: Vec<_> =
            range.map(|row| if wanted(row) { self.factors[(row, target)] } else { 0.0 }).collect();
        vectorised(
            #[inline(always)]
            || {
                for column in
                    centred.as_slice_mut().unwrap_or_default().chunks_exact_mut(factors.len())
                {
                    column
                        .iter_mut()
                        .zip(&factors)
                        .for_each(|(x, &f)| *x = if f == 0.0 { 0.0 } else { *x * f });
                }
            },
        );
    }

    /// For each target, the products of each `wanted` row's score with itself.
    pub fn own_products(
        &self,
        wanted: impl Fn(usize) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Vec<Triangle>> {
        let (design, x) = (self.design, self.design.x());
        let is_mostly_zeros = x.encoding.is_some() || matches!(x.storage, Storage::Sparse(_));
        if is_mostly_zeros && design.covariance.absorbed.is_none() {
            return (0..self.targets())
                .map(|target| self.as_moments(target, &wanted, workers))
                .collect();
        }
        let is_exact = !design.covariance.is_well_conditioned();
        let of_chunk = |range: Range<usize>| {
            let mut centred = design.centred(range.clone())?;
            let of_target = |target: usize| {
                let mut scores = if target + 1 < self.targets() {
                    centred.clone()
                } else {
                    std::mem::take(&mut centred)
                };
                self.scale(&mut scores, range.clone(), target, &wanted);
                raw_products(scores.t(), is_exact, &workers.serial())
            };
            (0..self.targets()).map(of_target).collect::<Result<Vec<_>>>()
        };
        let mut totals = self.no_products();
        workers.fold(design.chunks(0), of_chunk, |terms| add_products(&mut totals, &terms))?;
        Ok(totals)
    }

    /// They are also the moments of the rows, weighted by their squared factors. Those build no zeros.
    fn as_moments(
        &self,
        target: usize,
        wanted: impl Fn(usize) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Triangle> {
        let (factors, centre) =
            (self.factors.index_axis(Axis(1), target), &self.design.covariance.gram.centre);
        let unit = factors.iter().fold(f64::MIN_POSITIVE, |most, factor| factor.abs().max(most));
        let weight = |row: usize| if wanted(row) { (factors[row] / unit).powi(2) } else { 0.0 };
        let weights = self.rows.x.map_rows(workers, weight)?;
        let (weights, mut products) =
            (Table::from(&weights[..]), self.no_products().swap_remove(0));
        let rows = Rows::screened(self.rows.x, self.rows.y, &weights);
        if let Some((moments, ..)) = Moments::gather(&rows, false, workers)? {
            let offset = |j: usize| {
                j.checked_sub(1).map_or(TwoWord::ONE, |j| moments.means[j] - centre.get(j))
            };
            products.update(|i, j, product| {
                let centred = if j > 0 { moments.products[(i - 1, j - 1)] } else { TwoWord::ZERO };
                *product = (centred + moments.weight * offset(i) * offset(j)) * unit * unit;
            });
        }
        Ok(products)
    }
}
