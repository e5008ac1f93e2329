//! Gathers a batch's moments by the cheapest route that keeps ten digits of the answer.

use ndarray::Array1;

use super::Moments;
use super::judge::{Standard, Verdict, judge};
use super::level_sums::LevelSums;
use super::passes::{self, Sums, is_small};
use super::residuals;
use crate::data::{Encoding, Indicators, Rows, Sample, Storage};
use crate::error::{Error, Result, require_memory};
use crate::kernels::{RoundedCholesky, Triangle, TwoWord, Workers, vectorised};

/// Within these magnitudes, squares and their low words neither overflow nor underflow.
const LARGEST_MAGNITUDE: f64 = 1e120;
pub const SMALLEST_MAGNITUDE: f64 = 1e-120;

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

/// The last is the features' centred products as a float64 factor, if judging them made one.
pub type Gathered = (Moments, Route, Option<RoundedCholesky>);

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
    pub fn gather(rows: &Rows, fit_intercept: bool, workers: &Workers) -> Result<Option<Gathered>> {
        Self::gather_by(rows, || gather_accurately(rows, fit_intercept, workers), workers)
    }

    /// Like `gather`, in two words whatever the rows hold.
    pub fn gather_exactly(rows: &Rows, workers: &Workers) -> Result<Option<Gathered>> {
        let pass = |origin: &[f64]| passes::two_word(rows, origin, workers);
        let gather = || about_the_means(rows, &mut Sample::of(rows).medians, &[], &pass, workers);
        Self::gather_by(rows, || Ok(gather()?.map(by(Route::TwoWord))), workers)
    }

    fn gather_by(
        rows: &Rows,
        gather: impl FnOnce() -> Result<Option<Gathered>>,
        workers: &Workers,
    ) -> Result<Option<Gathered>> {
        require_memory(Self::working_bytes(rows.features(), rows.columns(), workers.threads()))?;
        let Some((mut moments, route, factor)) = gather()? else {
            return Ok(None);
        };
        let size = |j: usize| moments.root_mean_square(j);
        if let Some(column) = (0..rows.columns()).find(|&j| size(j) > LARGEST_MAGNITUDE) {
            return Err(Error::Magnitude { column: rows.label(column), size: "large" });
        }
        let empty: Vec<_> = (0..rows.features()).filter(|&j| size(j) == 0.0).collect();
        let has_empty_target = (rows.features()..rows.columns()).any(|j| size(j) == 0.0);
        // Whole numbers can't underflow, but floats must be read again.
        let (whole, floats): (Vec<_>, Vec<_>) =
            empty.into_iter().partition(|&j| moments.epsilons[j] == 0.0);
        for j in whole {
            moments.nonzero[j] = false;
        }
        if has_empty_target || !floats.is_empty() {
            // Where a gap in any number drops its row, they are all read.
            let read = match (rows.drops_missing(), &rows.x.encoding) {
                (false, _) => floats,
                (true, Some(encoding)) => encoding.numbers.clone(),
                (true, None) => (0..rows.features()).collect(),
            };
            let x = rows.x.of_columns(&read)?;
            let categories =
                rows.x.encoding.as_ref().map_or(&[][..], |encoding| &encoding.categories);
            let found = passes::nonzero(&rows.without(categories, &x), workers)?;
            let columns = read.iter().copied().chain(rows.features()..rows.columns());
            columns.zip(found).for_each(|(j, is_nonzero)| moments.nonzero[j] = is_nonzero);
        }
        Ok(Some((moments, route, factor)))
    }
}

fn gather_accurately(
    rows: &Rows,
    fit_intercept: bool,
    workers: &Workers,
) -> Result<Option<Gathered>> {
    if let (Some(encoding), Storage::Dense(_)) = (&rows.x.encoding, &rows.x.storage) {
        return gather_coded(rows, encoding, fit_intercept, workers);
    }
    let Sample { medians: mut origin, has_repeats } = Sample::of(rows);
    let mut gather = |pass: &Pass| about_the_means(rows, &mut origin, &[], pass, workers);

    if let Storage::Sparse(sparse) = &rows.x.storage
        && passes::suits_sparse(sparse, rows)
    {
        let moments = gather(&|origin| passes::sparse(sparse, rows, origin, workers))?;
        return Ok(moments.map(by(Route::Sparse)));
    }
    if suits_float64(rows) {
        let Some(moments) = gather(&|origin| passes::float64(rows, origin, workers))? else {
            return Ok(None);
        };
        let accurate =
            match judge(&moments, &[], Standard::new(has_repeats, fit_intercept), workers)? {
                Verdict::Accurate(factor) => Some((moments, Route::Float64, Some(factor))),
                Verdict::Cancels(columns) => {
                    residuals::correct(moments, &columns, rows, workers)?.map(by(Route::Residuals))
                }
                Verdict::Inaccurate => None,
            };
        if accurate.is_some() {
            return Ok(accurate);
        }
    }
    Ok(gather(&|origin| passes::two_word(rows, origin, workers))?.map(by(Route::TwoWord)))
}

fn by(route: Route) -> impl Fn(Moments) -> Gathered {
    move |moments| (moments, route, None)
}

fn suits_float64(rows: &Rows) -> bool {
    // Nearly square tables are seldom well conditioned, and small ones not worth the gamble.
    let spare_rows = if rows.features() > 256 { rows.features() / 4 } else { rows.features() };
    !is_small(rows) && rows.len() > rows.features() + spare_rows
}

/// The dummies are measured from 0, so that their sums are exact.
fn gather_coded(
    rows: &Rows,
    encoding: &Encoding,
    fit_intercept: bool,
    workers: &Workers,
) -> Result<Option<Gathered>> {
    let table = rows.x.of_columns(&encoding.numbers)?;
    let (numbers, features) = (rows.without(&encoding.categories, &table), rows.features());
    let Sample { medians, has_repeats } = Sample::of(&numbers);
    let places: Vec<_> = encoding.numbers.iter().copied().chain(features..rows.columns()).collect();
    let mut origin = vec![0.0; rows.columns()];
    places.iter().zip(medians).for_each(|(&j, median)| origin[j] = median);

    let mut gather = |is_exact: bool| {
        let pass = if is_exact { passes::two_word } else { passes::float64 };
        let with_levels = |origin: &[f64]| {
            let origin: Vec<_> = places.iter().map(|&j| origin[j]).collect();
            let levels = LevelSums::gather(
                &encoding.categories,
                true,
                &numbers,
                &origin,
                is_exact,
                workers,
            )?;
            Ok(levels.complete(encoding, &pass(&numbers, &origin, workers)?, features))
        };
        about_the_means(rows, &mut origin, &encoding.categories, &with_levels, workers)
    };
    if suits_float64(&numbers) && rows.len() > 2 * features {
        let Some(moments) = gather(false)? else { return Ok(None) };
        let commonest = |category: &Indicators| {
            category
                .columns
                .clone()
                .max_by(|&a, &b| moments.means[a].hi.total_cmp(&moments.means[b].hi))
        };
        let is_whole = |category: &&Indicators| !category.has_baseline();
        let implied: Vec<_> =
            encoding.categories.iter().filter(is_whole).filter_map(commonest).collect();
        if let Verdict::Accurate(_) =
            judge(&moments, &implied, Standard::new(has_repeats, fit_intercept), workers)?
        {
            return Ok(Some((moments, Route::Float64, None)));
        }
    }
    Ok(gather(true)?.map(by(Route::TwoWord)))
}

type Pass<'a> = dyn Fn(&[f64]) -> Result<Sums> + 'a;

/// Runs a pass about `origin`. Centring cancels digits where that is far from the mean, as
/// weights can make it, so then the origin moves to the mean and the pass runs again. The
/// `exact` columns have digits to spare.
fn about_the_means(
    rows: &Rows,
    origin: &mut [f64],
    exact: &[Indicators],
    pass: &Pass,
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
            if (mean - *origin).powi(2) > FARTHEST_MEAN * moments.variance(j)
                && !exact.iter().any(|category| category.columns.contains(&j))
            {
                (*origin, moved) = (mean, true);
            }
        }
        if !moved {
            break;
        }
    }
    Ok(gathered)
}

pub(super) fn centred(sums: &Sums, origin: &[f64], rows: &Rows) -> Moments {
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
