//! The products of each row's score with itself, for errors that are robust to heteroskedasticity.

use serde::{Deserialize, Serialize};

use super::level_products::LevelProducts;
use super::score_rows::ScoreRows;
use super::scores::{Chunk, Scores};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::{Triangle, TwoWord, TwoWordVec, Workers};
use crate::state::{State, raw_products};
use crate::table::{Rows, Storage, Table};

/// One for each set of factors.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnProducts {
    pub kept: Vec<Triangle>,
    /// Empty unless there are listed levels.
    pub levels: Vec<LevelProducts>,
}

impl OwnProducts {
    pub fn add(&mut self, other: &Self) {
        add_products(&mut self.kept, &other.kept);
        self.levels
            .iter_mut()
            .zip(&other.levels)
            .for_each(|(ours, theirs)| ours.add_scaled(1.0, theirs));
    }
}

pub fn add_products(totals: &mut [Triangle], terms: &[Triangle]) {
    totals.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
}

/// The products of scores about one origin, as they would be about another.
pub fn moved(products: &Triangle, from: &TwoWordVec, to: &TwoWordVec) -> Triangle {
    let step = |j: usize| j.checked_sub(1).map_or(TwoWord::ZERO, |j| from.get(j) - to.get(j));
    let mut moved = products.clone();
    moved.update(|i, j, product| {
        *product +=
            step(i) * (products[(j, 0)] + step(j) * products[(0, 0)]) + step(j) * products[(i, 0)];
    });
    moved
}

impl Scores<'_> {
    /// Zeros for so many sets of factors, if there is the memory for every thread to have its own too.
    pub fn no_products(&self, sets: usize, workers: &Workers) -> Result<Vec<Triangle>> {
        let size = self.design.size();
        let bytes = size_of::<Triangle>() + size_of::<TwoWord>() * Triangle::entries(size, size);
        require_memory(bytes.saturating_mul((sets + 2) * (2 + 2 * workers.threads())))?;
        Ok(vec![Triangle::zeros(size, size); sets])
    }

    /// `prepare` leaves in each chunk the sets of factors to use.
    pub fn own_products(
        &self,
        sets: usize,
        with_levels: bool,
        prepare: impl Fn(&mut Chunk) + Sync,
        workers: &Workers,
    ) -> Result<OwnProducts> {
        /// Setting up a chunk's products and adding them costs as much as some hundreds of rows.
        const FEWEST_ROWS: usize = 1024;

        let covariance = self.design.covariance;
        let x = self.design.x();
        let has_zeros = x.encoding.is_some() || matches!(x.storage, Storage::Sparse(_));
        if has_zeros && covariance.elimination().is_none() {
            let kept = self.products_as_states(sets, prepare, workers)?;
            return Ok(OwnProducts { kept, levels: Vec::new() });
        }
        let is_exact = !covariance.is_well_conditioned();
        let mut total = OwnProducts {
            kept: self.no_products(sets, workers)?,
            levels: LevelProducts::for_listed(self.design, if with_levels { sets } else { 0 })?,
        };
        let has_levels = !total.levels.is_empty();
        let of_chunk = |mut chunk: Chunk| {
            prepare(&mut chunk);
            let products = self.with_each_factor(&chunk, |_, scores| {
                raw_products(scores.t(), is_exact, &workers.serial())
            })?;
            Ok((products, has_levels.then(|| ScoreRows::of(self.design, &chunk)).transpose()?))
        };
        let add = |(products, rows): (Vec<Triangle>, Option<ScoreRows>)| {
            add_products(&mut total.kept, &products);
            for (set, levels) in total.levels.iter_mut().enumerate() {
                rows.iter()
                    .flat_map(ScoreRows::iter)
                    .for_each(|row| levels.add_square(row, set, 1.0));
            }
            Ok(())
        };
        self.pass(FEWEST_ROWS / self.targets(), of_chunk, add, workers)?;
        Ok(total)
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
        let mut totals = self.no_products(sets, &workers.serial())?;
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
            let offset = |j: usize| match j.checked_sub(1) {
                Some(j) => moments.means[j] - covariance.means.get(j),
                None => TwoWord::ONE,
            };
            products.update(|i, j, product| {
                let centred = if j > 0 { moments.products[(i - 1, j - 1)] } else { TwoWord::ZERO };
                *product = (centred + moments.weight * offset(i) * offset(j)) * unit * unit;
            });
        }
        Ok(totals)
    }
}
