//! Gathers a batch's moments by the cheapest route that keeps ten digits of the answer.

use ndarray::Array1;

use super::Moments;
use super::judge::{Standard, Verdict, judge};
use super::passes::{self, Sums};
use super::residuals;
use crate::data::{Rows, Sample, Storage};
use crate::error::{Error, Result, require_memory};
use crate::kernels::{Triangle, TwoWord, Workers, vectorised};

/// Within these magnitudes, squares and their low words neither overflow nor underflow.
const LARGEST_MAGNITUDE: f64 = 1e120;
pub const SMALLEST_MAGNITUDE: f64 = 1e-120;

/// Below this much work, two words cost next to nothing.
const SMALL_BATCH: usize = 1 << 18;
/// Beyond this many variances from the origin, centring would cancel more than a digit.
const FARTHEST_MEAN: f64 = 16.0;

/// How a batch was summed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Float64,
    /// In float64, with a second pass over the residuals of a few columns.
    Residuals,
    TwoWord,
    /// In two words, over the stored entries.
    Sparse,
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

impl Moments {
    /// The moments of the rows, or `None` if no row counts.
    pub fn gather(
        rows: &Rows,
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<Option<(Self, Route)>> {
        require_memory(Self::working_bytes(rows.features(), rows.columns(), workers.threads()))?;
        let Some((mut moments, route)) = gather_accurately(rows, fit_intercept, workers)? else {
            return Ok(None);
        };
        let size = |j: usize| moments.root_mean_square(j);
        if let Some(column) = (0..rows.columns()).find(|&j| size(j) > LARGEST_MAGNITUDE) {
            return Err(Error::Magnitude { column: rows.label(column), size: "large" });
        }
        if (0..rows.columns()).any(|j| size(j) == 0.0) {
            moments.nonzero = passes::nonzero(rows, workers)?;
        }
        Ok(Some((moments, route)))
    }
}

fn gather_accurately(
    rows: &Rows,
    fit_intercept: bool,
    workers: &Workers,
) -> Result<Option<(Moments, Route)>> {
    let Sample { medians: mut origin, has_repeats } = Sample::of(rows);
    let mut gather =
        |pass: &dyn Fn(&[f64]) -> Result<Sums>| about_the_means(rows, &mut origin, pass, workers);

    if let Storage::Sparse(sparse) = &rows.x.storage
        && passes::suits_sparse(sparse, rows)
    {
        let moments = gather(&|origin| passes::sparse(sparse, rows, origin, workers))?;
        return Ok(moments.zip(Some(Route::Sparse)));
    }
    let work = rows.len().saturating_mul((rows.columns() + 1).pow(2) + 32);
    if work > SMALL_BATCH && rows.len() > 2 * rows.features() {
        let Some(moments) = gather(&|origin| passes::float64(rows, origin, workers))? else {
            return Ok(None);
        };
        let accurate = match judge(&moments, Standard::new(has_repeats, fit_intercept), workers)? {
            Verdict::Accurate => Some((moments, Route::Float64)),
            Verdict::Cancels(columns) => {
                residuals::correct(moments, &columns, rows, workers)?.zip(Some(Route::Residuals))
            }
            Verdict::Inaccurate => None,
        };
        if accurate.is_some() {
            return Ok(accurate);
        }
    }
    Ok(gather(&|origin| passes::two_word(rows, origin, workers))?.zip(Some(Route::TwoWord)))
}

/// Runs a pass about `origin`. Centring cancels digits where that is far from the mean, as
/// weights can make it, so then the origin moves to the mean and the pass runs again.
fn about_the_means(
    rows: &Rows,
    origin: &mut [f64],
    pass: &dyn Fn(&[f64]) -> Result<Sums>,
    workers: &Workers,
) -> Result<Option<Moments>> {
    const MOST_PASSES: usize = 4;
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
        let moments = gathered.insert(centred(&sums, origin, rows));
        let mut moved = false;
        for (j, origin) in origin.iter_mut().enumerate() {
            let mean = moments.means[j].hi;
            if (mean - *origin).powi(2) > FARTHEST_MEAN * moments.variance(j) {
                (*origin, moved) = (mean, true);
            }
        }
        if !moved {
            break;
        }
    }
    Ok(gathered)
}

fn centred(sums: &Sums, origin: &[f64], rows: &Rows) -> Moments {
    let weight = sums.products[(0, 0)];
    let totals: Vec<TwoWord> = (0..rows.columns()).map(|j| sums.products[(j + 1, 0)]).collect();
    let offsets: Vec<TwoWord> = totals.iter().map(|&total| total / weight).collect();
    let mut products = Triangle::zeros(rows.features(), rows.columns());
    vectorised(
        #[inline(always)]
        || {
            for (i, &offset) in offsets.iter().enumerate() {
                let (raw, row) = (&sums.products.row(i + 1)[1..], products.row_mut(i));
                let square = row.len() - 1;
                for ((product, &raw), &total) in row.iter_mut().zip(raw).zip(&totals) {
                    *product = raw - offset * total;
                }
                row[square] = raw[square] - offset * totals[i];
            }
        },
    );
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
