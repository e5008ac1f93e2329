//! The products of each row's score with itself, for errors that are robust to heteroskedasticity.

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::Design;
use super::level_scores::{LevelScores, LevelTerms, Neighbours, SummedByLevel};
use super::scores::{Chunk, Scores};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::{PaddedRows, Triangle, TwoWord, TwoWordVec, Workers, vectorised};
use crate::state::{State, raw_products};
use crate::table::{Rows, Storage, Table};

/// Setting up a chunk's products and adding them costs as much as some hundreds of rows.
pub const FEWEST_ROWS: usize = 1024;

/// One for each set of factors.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnProducts {
    pub kept: Vec<Triangle>,
    /// Empty unless the `split` sums some categories.
    pub levels: Vec<LevelScores>,
    pub split: SummedByLevel,
}

/// What some rows add, for one set of factors.
pub struct ScoreProducts {
    pub products: Triangle,
    pub of_levels: Vec<LevelTerms>,
}

impl From<Vec<Triangle>> for OwnProducts {
    fn from(kept: Vec<Triangle>) -> Self {
        Self { kept, levels: Vec::new(), split: SummedByLevel::default() }
    }
}

impl OwnProducts {
    /// For so many sets of factors. Listed levels are summed only `with_levels`.
    pub fn zeros(
        design: &Design,
        sets: usize,
        with_levels: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let split = SummedByLevel::new(design, sets, with_levels);
        let by_level = if split.categories > 0 { sets } else { 0 };
        Ok(Self {
            kept: no_products(design, sets, workers)?,
            levels: (0..by_level).map(|_| LevelScores::zeros(design)).collect::<Result<_>>()?,
            split,
        })
    }

    /// There are terms for each set, or none at all.
    pub fn add_terms(&mut self, all: Vec<ScoreProducts>, workers: &Workers) -> Result<()> {
        for (set, ScoreProducts { products, of_levels }) in all.into_iter().enumerate() {
            self.kept[set].add(&products);
            for terms in of_levels {
                self.levels[set].add_terms(terms, self.split.listed, workers)?;
            }
        }
        Ok(())
    }

    pub fn add(&mut self, other: &Self, workers: &Workers) -> Result<()> {
        add_products(&mut self.kept, &other.kept);
        self.levels
            .iter_mut()
            .zip(&other.levels)
            .try_for_each(|(ours, theirs)| ours.add(theirs, workers))
    }

    /// Once all the rows are in, gives the dummies their products, and keeps only the sums of listed levels.
    pub fn completed(mut self, covariance: &Covariance, workers: &Workers) -> Result<Self> {
        for (products, scores) in self.kept.iter_mut().zip(&self.levels) {
            self.split.complete(products, scores, covariance, workers)?;
        }
        if self.split.listed == 0 {
            self.levels.clear();
        }
        Ok(self)
    }
}

/// Zeros for so many sets of factors, if there is the memory for every thread to have its own too.
fn no_products(design: &Design, sets: usize, workers: &Workers) -> Result<Vec<Triangle>> {
    let size = design.size();
    let bytes = size_of::<Triangle>() + size_of::<TwoWord>() * Triangle::entries(size, size);
    require_memory(bytes.saturating_mul((sets + 2) * (2 + 2 * workers.threads())))?;
    Ok(vec![Triangle::zeros(size, size); sets])
}

pub fn add_products(totals: &mut [Triangle], terms: &[Triangle]) {
    totals.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
}

/// The products of scores about one origin, as they would be about another.
pub fn moved(products: &Triangle, from: &TwoWordVec, to: &TwoWordVec) -> Triangle {
    let steps = (0..products.columns() - 1).map(|j| from.get(j) - to.get(j));
    let steps: Vec<_> = [TwoWord::ZERO].into_iter().chain(steps).collect();
    let totals: Vec<_> = (0..products.columns()).map(|j| products[(j, 0)]).collect();
    let moved_totals: Vec<_> =
        totals.iter().zip(&steps).map(|(&total, &step)| total + step * totals[0]).collect();
    let mut moved = products.clone();
    moved.update(
        #[inline(always)]
        |i, j, product| *product += steps[i] * moved_totals[j] + steps[j] * totals[i],
    );
    moved
}

/// From products about the means.
pub fn about_the_centre(products: &Triangle, covariance: &Covariance) -> Triangle {
    moved(products, &covariance.means, &covariance.gram().centre)
}

impl Scores<'_> {
    /// `prepare` leaves in each chunk the sets of factors to use.
    pub fn own_products(
        &self,
        sets: usize,
        with_levels: bool,
        prepare: impl Fn(&mut Chunk) + Sync,
        workers: &Workers,
    ) -> Result<OwnProducts> {
        let covariance = self.design.covariance;
        let x = self.design.x();
        let has_zeros = x.encoding.is_some() || matches!(x.storage, Storage::Sparse(_));
        if has_zeros && covariance.elimination().is_none() {
            let kept = self.products_as_states(sets, prepare, workers)?;
            return Ok(kept.into());
        }
        let is_exact = !covariance.is_well_conditioned();
        let mut total = OwnProducts::zeros(self.design, sets, with_levels, workers)?;
        let split = total.split.clone();
        let of_chunk = |mut chunk: Chunk| {
            prepare(&mut chunk);
            let serial = workers.serial();
            if split.categories > 0 {
                self.terms_by_row(chunk, &split, is_exact, &serial)
            } else {
                self.terms_by_column(&chunk, is_exact, &serial)
            }
        };
        let add = |terms| total.add_terms(terms, &workers.serial());
        self.pass(FEWEST_ROWS / self.targets(), of_chunk, add, workers)?;
        Ok(total)
    }

    /// A chunk's terms for each set of factors.
    fn terms_by_column(
        &self,
        chunk: &Chunk,
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Vec<ScoreProducts>> {
        let centred = self.design.centred_by_column(&chunk.span, &self.design.covariance.means)?;
        let of_set = |(mut scores, factors): (Vec<f64>, &Vec<f64>)| {
            vectorised(
                #[inline(always)]
                || {
                    for column in scores.chunks_exact_mut(factors.len()) {
                        for (x, &factor) in column.iter_mut().zip(factors) {
                            *x = if factor == 0.0 { 0.0 } else { *x * factor };
                        }
                    }
                },
            );
            let scores = ArrayView2::from_shape((self.design.size(), factors.len()), &scores);
            let products = raw_products(scores.expect("it was sized so").t(), is_exact, workers)?;
            Ok(ScoreProducts { products, of_levels: Vec::new() })
        };
        std::iter::repeat_n(centred, chunk.factors.len()).zip(&chunk.factors).map(of_set).collect()
    }

    /// The same where they are also summed by level.
    fn terms_by_row(
        &self,
        chunk: Chunk,
        split: &SummedByLevel,
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Vec<ScoreProducts>> {
        let levels = split.levels(self.design, &chunk.span)?;
        let centred = self.design.centred_by_row(&chunk.span, &self.design.covariance.means)?;
        require_memory(size_of::<f64>() * centred.view().len() * chunk.factors.len())?;
        let copies = std::iter::repeat_n(centred, chunk.factors.len());
        let of_set = |(mut scores, factors): (PaddedRows, Vec<f64>)| {
            scores.scale(&factors);
            let products = split.products(scores.view(), is_exact, workers)?;
            let rows = Neighbours {
                sign: 1.0,
                lags: 0,
                first: 0,
                times: Vec::new(),
                factors,
                levels: levels.clone(),
            };
            Ok(ScoreProducts { products, of_levels: vec![LevelTerms { rows, smoothed: scores }] })
        };
        copies.zip(chunk.factors).map(of_set).collect()
    }

    /// They are also the state of the rows, weighted by their squared factors. That builds no zeros.
    fn products_as_states(
        &self,
        sets: usize,
        prepare: impl Fn(&mut Chunk) + Sync,
        workers: &Workers,
    ) -> Result<Vec<Triangle>> {
        let covariance = self.design.covariance;
        let mut all = (0..sets).map(|_| zeros(self.rows.len())).collect::<Result<Vec<_>>>()?;
        let prepared = |mut chunk: Chunk| {
            prepare(&mut chunk);
            Ok(chunk)
        };
        let keep = |chunk: Chunk| {
            for (all, own) in all.iter_mut().zip(chunk.factors) {
                all[chunk.span.rows.clone()].copy_from_slice(&own);
            }
            Ok(())
        };
        self.pass(self.design.x().chunk_rows() / sets, prepared, keep, workers)?;
        let y = self.rows.y.of_columns(&[0])?;
        let is_exact = !covariance.is_well_conditioned();
        let mut totals = no_products(self.design, sets, &workers.serial())?;
        for (products, mut factors) in totals.iter_mut().zip(all) {
            let unit = factors.iter().fold(f64::MIN_POSITIVE, |most, own| own.abs().max(most));
            for factor in &mut factors {
                *factor = (*factor / unit).powi(2);
            }
            let weights = Table::from(&factors[..]);
            let rows = Rows::screened(self.rows.x, &y, &weights);
            let Some(gathered) = State::gather(&rows, false, is_exact, workers)? else { continue };
            let moments =
                gathered.state.select(&covariance.roles().layout, &covariance.reduction.kept)?;
            *products = moments.products_about(TwoWord::ONE, &covariance.means);
            products.update(|_, _, product| *product = *product * unit * unit);
        }
        Ok(totals)
    }
}
