//! Gathers a batch's moments by the cheapest route that keeps ten digits of the answer.

use std::sync::Arc;

use ndarray::Array1;

use super::by_level::State;
use super::judge::{Standard, Verdict, judge};
use super::layout::{Column, Layout};
use super::links::Links;
use super::passes::{self, Sums, is_small};
use super::{Moments, residuals};
use crate::error::{Error, Result, require_memory};
use crate::kernels::{RoundedCholesky, TwoWord, Workers, vectorised};
use crate::table::{Rows, Sample, Storage};

/// Within these magnitudes, squares and their low words neither overflow nor underflow.
const LARGEST_MAGNITUDE: f64 = 1e120;
pub const SMALLEST_MAGNITUDE: f64 = 1e-120;

/// Beyond this many variances from the origin, centring would cancel more than a digit.
const FARTHEST_MEAN: f64 = 16.0;

pub struct Gathered {
    pub state: State,
    /// Whether there are levels whose sums are of rounded terms. Their equations must then be judged.
    pub has_rounded_levels: bool,
    /// The features' centred products as a float64 factor, if judging them made one.
    pub factor: Option<RoundedCholesky>,
}

struct Summed {
    moments: Moments,
    /// In float64, of products that pass for accurate or are still to be judged.
    is_rounded: bool,
    factor: Option<RoundedCholesky>,
}

/// Refuses a column whose squares have lost digits to overflow or underflow.
pub fn check_magnitude(root_mean_square: f64, label: impl FnOnce() -> String) -> Result<()> {
    if (SMALLEST_MAGNITUDE..=LARGEST_MAGNITUDE).contains(&root_mean_square) {
        return Ok(());
    }
    Err(Error::Magnitude {
        column: label(),
        size: if root_mean_square < 1.0 { "small" } else { "large" },
    })
}

impl State {
    /// That of the rows, or `None` if no row counts. X must be encoded. With categories, it is summed
    /// in two words if it `is_exact`. Without, it is judged here.
    pub fn gather(
        rows: &Rows,
        fit_intercept: bool,
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Option<Gathered>> {
        Self::gather_with(None, rows, fit_intercept, is_exact, workers)
    }

    /// The same rows in two words. Their links are exact already.
    pub fn gather_exactly(&self, rows: &Rows, workers: &Workers) -> Result<Self> {
        let changed = || {
            Error::unavailable("the fit", "the rows changed while they were read; leave them alone")
        };
        Ok(Self::gather_with(Some(&self.levels.links), rows, true, true, workers)?
            .ok_or_else(changed)?
            .state)
    }

    fn gather_with(
        links: Option<&Arc<Links>>,
        rows: &Rows,
        fit_intercept: bool,
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Option<Gathered>> {
        let (Some(table), Some(encoding)) = (rows.x.numbers()?, &rows.x.encoding) else {
            let whole = |own: Summed| Gathered {
                state: own.moments.into(),
                has_rounded_levels: false,
                factor: own.factor,
            };
            return Ok(gather_numbers(rows, Some(fit_intercept), false, workers)?.map(whole));
        };
        let numbers = &rows.without(&encoding.categories, &table);
        let Some(Summed { moments, is_rounded, .. }) =
            gather_numbers(numbers, None, is_exact, workers)?
        else {
            return Ok(None);
        };
        let categories = rows.x.categories_by_level();
        let state = if categories.is_empty() {
            moments.into()
        } else {
            Self::with_levels(moments, numbers, &categories, links, !is_rounded, workers)?
        };
        Ok(Some(Gathered { state, has_rounded_levels: is_rounded, factor: None }))
    }

    /// Whether sums of rounded terms are enough, with every level as a column.
    ///
    /// Each category's commonest level is left out. A rare baseline would leave the other dummies nearly
    /// dependent, at no cost in digits, since their sums are exact.
    pub fn is_well_conditioned(
        &self,
        layout: &Layout,
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<bool> {
        let weights = &self.levels.weights.hi;
        let mut columns: Vec<_> = (0..layout.numbers()).map(Column::Number).collect();
        for levels in &self.levels.categories {
            let commonest = levels.clone().max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
            columns.extend(
                levels.clone().filter(|&level| Some(level) != commonest).map(Column::Level),
            );
        }
        self.moments_of(&columns)?.are_well_conditioned(&[], fit_intercept, workers)
    }
}

impl Moments {
    /// Of every column of X, dummies included, or `None` if no row counts.
    pub fn gather(rows: &Rows, fit_intercept: bool, workers: &Workers) -> Result<Option<Self>> {
        Ok(gather_numbers(rows, Some(fit_intercept), false, workers)?.map(|own| own.moments))
    }

    /// The same in two words.
    pub(super) fn gather_exactly(rows: &Rows, workers: &Workers) -> Result<Option<Self>> {
        Ok(gather_numbers(rows, None, true, workers)?.map(|own| own.moments))
    }

    /// The same in float64, for the caller to judge once it has merged them with others.
    pub fn gather_rounded(rows: &Rows, workers: &Workers) -> Result<Option<Self>> {
        require_memory(Self::working_bytes(rows.features(), rows.columns(), workers.threads()))?;
        let pass = |origin: &[f64]| passes::float64(rows, origin, workers);
        let mut moments = about_the_means(rows, &mut Sample::of(rows).medians, &pass, workers)?;
        moments.as_mut().map(|own| own.check_sizes(rows, workers)).transpose()?;
        Ok(moments)
    }

    /// Refuses overflow, and tells the columns of zeros from those whose squares underflowed.
    fn check_sizes(&mut self, rows: &Rows, workers: &Workers) -> Result<()> {
        let size = |j: usize| self.root_mean_square(j);
        if let Some(column) = (0..rows.columns()).find(|&j| size(j) > LARGEST_MAGNITUDE) {
            return Err(Error::Magnitude { column: rows.label(column), size: "large" });
        }
        // Whole numbers can't underflow, but floats must be read again.
        let empty = (0..rows.columns()).filter(|&j| size(j) == 0.0);
        let (whole, floats): (Vec<_>, Vec<_>) = empty.partition(|&j| self.epsilons[j] == 0.0);
        if !floats.is_empty() {
            // Where a gap in any number drops its row, they are all read.
            let is_read = |j: &usize| rows.drops_missing() || floats.binary_search(j).is_ok();
            let read: Vec<_> = (0..rows.features()).filter(is_read).collect();
            let x = rows.x.of_columns(&read)?;
            let found = passes::nonzero(&rows.with_x(Some(&x)), workers)?;
            let columns = read.into_iter().chain(rows.features()..rows.columns());
            columns.zip(found).for_each(|(j, is_nonzero)| self.nonzero[j] = is_nonzero);
        }
        for j in whole {
            self.nonzero[j] = false;
        }
        Ok(())
    }
}

/// Sums in float64 are judged for a fit with or without an intercept, or else left to the caller.
fn gather_numbers(
    rows: &Rows,
    judged_for: Option<bool>,
    is_exact: bool,
    workers: &Workers,
) -> Result<Option<Summed>> {
    require_memory(Moments::working_bytes(rows.features(), rows.columns(), workers.threads()))?;
    let mut summed = sum_accurately(rows, judged_for, is_exact, workers)?;
    if let Some(summed) = &mut summed {
        summed.moments.check_sizes(rows, workers)?;
    }
    Ok(summed)
}

fn sum_accurately(
    rows: &Rows,
    judged_for: Option<bool>,
    is_exact: bool,
    workers: &Workers,
) -> Result<Option<Summed>> {
    let Sample { medians: mut origin, are_near_zero, has_repeats } = Sample::of(rows);
    let mut gather = |pass: &Pass| about_the_means(rows, &mut origin, pass, workers);
    let exact = |moments| Summed { moments, is_rounded: false, factor: None };

    if let Storage::Sparse(sparse) = &rows.x.storage
        && passes::suits_sparse(sparse, rows)
    {
        return Ok(gather(&|origin| passes::sparse(sparse, rows, origin, workers))?.map(exact));
    }
    if !is_exact && suits_float64(rows) {
        let Some(moments) = gather(&|origin| passes::float64(rows, origin, workers))? else {
            return Ok(None);
        };
        let Some(fit_intercept) = judged_for else {
            return Ok(Some(Summed { moments, is_rounded: true, factor: None }));
        };
        let accurate =
            match judge(&moments, &[], Standard::new(has_repeats, fit_intercept), workers)? {
                Verdict::Accurate(factor) => {
                    Some(Summed { moments, is_rounded: true, factor: Some(factor) })
                }
                Verdict::Cancels(columns) => {
                    residuals::correct(moments, &columns, rows, workers)?.map(exact)
                }
                Verdict::Inaccurate => None,
            };
        if accurate.is_some() {
            return Ok(accurate);
        }
    }
    // Two words have a digit to spare, and values measured from 0 have no low words to multiply.
    for (origin, _) in origin.iter_mut().zip(are_near_zero).filter(|&(_, is_near)| is_near) {
        *origin = 0.0;
    }
    let pass = |origin: &[f64]| passes::two_word(rows, origin, workers);
    Ok(about_the_means(rows, &mut origin, &pass, workers)?.map(exact))
}

fn suits_float64(rows: &Rows) -> bool {
    /// With more features, two words are dear enough to try float64 on a squarer table.
    const MANY_FEATURES: usize = 256;
    const FEATURES_PER_SPARE_ROW: usize = 4;
    // Nearly square tables are seldom well conditioned, and small ones not worth the gamble.
    let spare_rows = if rows.features() > MANY_FEATURES {
        rows.features() / FEATURES_PER_SPARE_ROW
    } else {
        rows.features()
    };
    !is_small(rows) && rows.len() > rows.features() + spare_rows
}

type Pass<'a> = dyn Fn(&[f64]) -> Result<Sums> + 'a;

/// Runs a pass about `origin`. Centring cancels digits where that is far from the mean, as
/// weights can make it, so then the origin moves to the mean and the pass runs again.
fn about_the_means(
    rows: &Rows,
    origin: &mut [f64],
    pass: &Pass,
    workers: &Workers,
) -> Result<Option<Moments>> {
    /// A second pass is nearly always about the means.
    const MOST_PASSES: usize = 4;
    /// A mean this small beside the origin may be only its rounding, as where all the heavy rows are 0.
    const CANCELLED: f64 = 1e-12;
    let mut gathered = None;
    for _ in 0..MOST_PASSES {
        let sums = pass(origin)?;
        if let Some(j) = (0..rows.columns()).find(|j| !sums.products[(j + 1, j + 1)].hi.is_finite())
        {
            workers.for_each(rows.chunks(), |range| rows.screen(range).map(drop))?;
            return Err(Error::Magnitude { column: rows.label(j), size: "large" });
        }
        if sums.rows == 0 {
            break;
        }
        workers.check()?;
        let moments = gathered.insert(centred(sums, origin, rows));
        let mut moved = false;
        for (j, origin) in origin.iter_mut().enumerate() {
            let mean = moments.means[j].hi;
            if (mean - *origin).powi(2) > FARTHEST_MEAN * moments.variance(j) {
                *origin = if mean.abs() > CANCELLED * origin.abs() { mean } else { 0.0 };
                moved = true;
            }
        }
        if !moved {
            break;
        }
    }
    Ok(gathered)
}

pub(super) fn centred(sums: Sums, origin: &[f64], rows: &Rows) -> Moments {
    let weight = sums.products[(0, 0)];
    let totals: Vec<TwoWord> = (0..rows.columns()).map(|j| sums.products[(j + 1, 0)]).collect();
    let offsets: Vec<TwoWord> = totals.iter().map(|&total| total / weight).collect();
    let products = sums.products.without_first(|i, row| {
        let offset = offsets[i];
        let (products, square) = row.split_at_mut(row.len() - 1);
        vectorised(
            #[inline(always)]
            || {
                for (product, &total) in products.iter_mut().zip(&totals) {
                    *product -= offset * total;
                }
                square[0] -= offset * totals[i];
            },
        );
    });
    Moments {
        rows: sums.rows as u64,
        weighted: rows.is_weighted(),
        weight_exponent: rows.weight_exponent,
        weight,
        heaviest: rows.heaviest,
        means: offsets.iter().zip(origin).map(|(&offset, &origin)| offset + origin).collect(),
        products,
        epsilons: (0..rows.columns()).map(|j| rows.precision(j).epsilon).collect(),
        nonzero: Array1::from_elem(rows.columns(), true),
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::testing::{noisy, plane, with_rows, workers};

    fn stays_in_float64(data: &Array2<f64>) -> bool {
        let sum = |rows: &Rows| sum_accurately(rows, Some(true), false, &workers());
        with_rows(data.view(), sum).unwrap().unwrap().is_rounded
    }

    #[test]
    fn float64_serves_a_noisy_table_from_the_first_row_that_is_not_small() {
        let last_small = (1 << 18) / (5 * 5 + 32);
        assert!(!stays_in_float64(&noisy(last_small, 3)));
        assert!(stays_in_float64(&noisy(last_small + 1, 3)));
    }

    #[test]
    fn float64_alone_does_not_serve_a_perfect_fit() {
        assert!(!stays_in_float64(&plane(6000, 8)));
    }
}
