//! Turns sums into estimates: side by side where the rank is in no doubt, and else as any fit does.

use std::ops::Range;
use std::sync::Arc;

use crate::design::{Coding, Schema};
use crate::error::{Result, reserve};
use crate::inference::{Covariance, NO_RESIDUAL, Optimum};
use crate::kernels::{TwoWordVec, Workers};
use crate::objective::Penalty;
use crate::settings::Settings;
use crate::solve::{Factored, Reduction, Roles, SYSTEMS, SideBySide};
use crate::state::{Moments, Running, check_magnitude};
use crate::table::Rows;

/// With more features, a system is long enough to be worth a solver of its own.
const MOST_SIDE_BY_SIDE: usize = 160;
/// Leaves the errors ten digits.
const MOST_CONDITION: f64 = 1e6;
/// The columns are independent if their rounding, times their unit errors, adds up to less than 1.
const MOST_NOISE: f64 = 0.1;
/// Smaller systems are solved too quickly to be worth a look for an interrupt.
const MOST_UNCHECKED: usize = 16;
/// A column whose centred squares are at most this share of its squares may be a constant.
const LEAST_VARIATION: f64 = 1e-20;
/// Sums of squares in this range have lost no digits to underflow, and their products don't overflow.
const SAFE_SQUARES: Range<f64> = 1e-200..1e200;
/// The share of a constant that the columns leave. Below this range it is the rounding of two words,
/// so they span one. Above it they clearly don't. Within it, their dtypes must decide.
const DOUBTFUL_UNSPANNED: Range<f64> = 1e-26..1e-8;

/// The estimates of some fits, one after another.
pub struct Solved {
    /// The features, and the intercept.
    size: usize,
    /// Each one's place among all the fits, and its rows.
    fits: Vec<(usize, u64)>,
    values: Vec<f64>,
    pub unidentified: Vec<usize>,
}

pub struct Estimate<Values, Value> {
    /// These two have the intercept first.
    pub coef: Values,
    pub std_err: Values,
    pub anchor: Values,
    pub r2: Value,
}

impl Solved {
    pub fn iter(&self) -> impl Iterator<Item = (usize, u64, Estimate<&[f64], &f64>)> {
        self.fits.iter().zip(self.values.chunks_exact(3 * self.size + 1)).map(
            |(&(fit, rows), values)| {
                let [coef, std_err, anchor] =
                    [0, 1, 2].map(|part| &values[part * self.size..][..self.size]);
                (fit, rows, Estimate { coef, std_err, anchor, r2: &values[3 * self.size] })
            },
        )
    }

    /// Adds a fit that is all NaN, to be filled in.
    pub fn push(&mut self, fit: usize, rows: u64) -> Estimate<&mut [f64], &mut f64> {
        let start = self.values.len();
        self.fits.push((fit, rows));
        self.values.resize(start + 3 * self.size + 1, f64::NAN);
        let (coef, rest) = self.values[start..].split_at_mut(self.size);
        let (std_err, rest) = rest.split_at_mut(self.size);
        let (anchor, rest) = rest.split_at_mut(self.size);
        Estimate { coef, std_err, anchor, r2: &mut rest[0] }
    }
}

struct Waiting {
    fit: usize,
    span: Range<usize>,
    sums: Running,
    origin: Vec<f64>,
    /// What the penalty adds to the diagonal.
    ridge: Vec<f64>,
}

pub struct Queue<'a> {
    settings: &'a Settings,
    schema: &'a Schema,
    rows: &'a Rows<'a>,
    workers: &'a Workers<'a>,
    /// For each feature, or none without a penalty.
    alphas: Vec<f64>,
    epsilons: Vec<f64>,
    waiting: Vec<Waiting>,
    count: usize,
    systems: Option<SideBySide>,
    /// Whether the anchors move from the origin, which is one of the rows and so must not be kept.
    pub anchors_at_means: bool,
    pub solved: Solved,
}

impl<'a> Queue<'a> {
    /// The `rows` have one target. There will be about so many `fits`.
    pub fn new(
        settings: &'a Settings,
        schema: &'a Schema,
        rows: &'a Rows<'a>,
        fits: usize,
        workers: &'a Workers<'a>,
    ) -> Result<Self> {
        let size = rows.columns();
        let is_small = rows.features() <= MOST_SIDE_BY_SIDE;
        let alphas = if settings.is_penalised() {
            Penalty::new(settings, size - 1).ridge().to_vec()
        } else {
            Vec::new()
        };
        let waiting = |_| Waiting {
            fit: 0,
            span: 0..0,
            sums: Running::new(rows),
            origin: vec![0.0; size],
            ridge: alphas.clone(),
        };
        let mut solved =
            Solved { size, fits: Vec::new(), values: Vec::new(), unidentified: Vec::new() };
        reserve(&mut solved.fits, fits)?;
        reserve(&mut solved.values, fits * (3 * size + 1))?;
        Ok(Self {
            epsilons: (0..size - 1).map(|j| rows.precision(j).epsilon).collect(),
            waiting: (0..if is_small { SYSTEMS } else { 1 }).map(waiting).collect(),
            count: 0,
            systems: is_small.then(|| SideBySide::new(size)),
            anchors_at_means: false,
            solved,
            settings,
            schema,
            rows,
            workers,
            alphas,
        })
    }

    /// `fill` writes the sums of the rows in `span`, which is not empty. Without an intercept, `origin` is 0.
    pub fn push(
        &mut self,
        fit: usize,
        span: Range<usize>,
        origin: &[f64],
        fill: impl FnOnce(&mut Running),
    ) -> Result<()> {
        let next = &mut self.waiting[self.count];
        next.fit = fit;
        next.span = span;
        next.origin.copy_from_slice(origin);
        fill(&mut next.sums);
        self.count += 1;
        if self.count == self.waiting.len() { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Solved> {
        self.flush().map(|()| self.solved)
    }

    fn flush(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        if let Some(mut systems) = self.systems.take() {
            (0..count).for_each(|lane| self.load(&mut systems, lane));
            systems.solve();
            if self.solved.size > MOST_UNCHECKED {
                self.workers.check()?;
            }
            self.systems = Some(systems);
        }
        for lane in 0..count {
            let Waiting { fit, span, sums, .. } = &self.waiting[lane];
            if self.rows.is_weighted() && self.settings.fit_intercept && sums.is_far_from_origin() {
                self.gather_alone(*fit, span.clone())?;
            } else if !self.accept(lane) {
                let Waiting { fit, sums, origin, .. } = &self.waiting[lane];
                self.solve_alone(*fit, sums.moments(origin, self.rows))?;
            }
        }
        Ok(())
    }

    /// Without an intercept, the constant's row is the identity's, and the contrast finds whether
    /// the columns span a constant. With one, the contrast is the intercept.
    fn load(&mut self, systems: &mut SideBySide, lane: usize) {
        let Waiting { sums, origin, ridge, .. } = &mut self.waiting[lane];
        let size = self.solved.size;
        let has_intercept = self.settings.fit_intercept;
        for i in 0..=size {
            systems.set_row(lane, i, sums.row(i));
            if !has_intercept {
                systems.set(lane, (i, 0), f64::from(i == 0).into());
            }
        }
        systems.set(lane, (size + 1, 0), f64::from(has_intercept).into());
        for j in 1..size {
            systems.set(
                lane,
                (size + 1, j),
                if has_intercept { (-origin[j - 1]).into() } else { sums.get(j, 0) },
            );
        }
        for (j, (ridge, alpha)) in (1..).zip(ridge.iter_mut().zip(&self.alphas)) {
            *ridge = alpha * sums.get(0, 0).hi;
            if self.settings.standardizes() {
                // A column that hardly varies is scaled in another way, so NaN sends it on alone.
                let spread = sums.squares(j);
                let size = sums.get(j, j).hi + sums.get(0, 0).hi * origin[j - 1].powi(2);
                *ridge = if spread > LEAST_VARIATION * size { alpha * spread } else { f64::NAN };
            }
            systems.set(lane, (j, j), sums.get(j, j) + *ridge);
        }
    }

    /// Keeps a lane's answer, unless there is any doubt of it.
    fn accept(&mut self, lane: usize) -> bool {
        let (Some(systems), Waiting { fit, sums, origin, ridge, .. }) =
            (&self.systems, &self.waiting[lane])
        else {
            return false;
        };
        let size = self.solved.size;
        let has_intercept = self.settings.fit_intercept;
        let weight = sums.get(0, 0);
        let mut condition = 0.0;
        let mut noise = 0.0;
        let root_weight = weight.hi.sqrt();
        let is_in_range = |j: usize| SAFE_SQUARES.contains(&sums.get(j, j).hi);
        for j in 1..size {
            let norm = sums.get(j, j).hi.sqrt();
            let error = systems.unit_errors[j][lane];
            condition += if is_in_range(j) || (norm == 0.0 && !ridge.is_empty()) {
                error * norm
            } else {
                f64::NAN
            };
            noise += error * self.epsilons[j - 1] * (norm + origin[j - 1].abs() * root_weight);
        }
        let [contrast, variance] = [0, 1].map(|part| systems.contrast[part].lane(lane));
        let unspanned = if has_intercept || !ridge.is_empty() {
            1.0
        } else {
            (weight - variance).hi / weight.hi
        };
        let spans_constant = unspanned < DOUBTFUL_UNSPANNED.start;
        let y_squares = sums.get(size, size).hi;
        let is_clear = condition <= MOST_CONDITION && noise <= MOST_NOISE;
        let is_y_in_range = is_in_range(size) || y_squares == 0.0;
        if !is_clear
            || !is_y_in_range
            || DOUBTFUL_UNSPANNED.contains(&unspanned)
            || (spans_constant && sums.squares(size) <= LEAST_VARIATION * y_squares)
        {
            return false;
        }
        let [by_constant, explained] = [0, 1].map(|part| systems.explained[part].lane(lane));
        let left = (sums.get(size, size) - by_constant - explained).hi;
        let left = if left > NO_RESIDUAL * y_squares { left } else { 0.0 };
        let df = sums.rows as f64 - (size - usize::from(!has_intercept)) as f64;
        let sigma = if df > 0.0 && ridge.is_empty() { (left / df).sqrt() } else { f64::NAN };

        let out = self.solved.push(*fit, sums.rows);
        for j in 1..size {
            out.coef[j] = systems.coef[j].hi[lane];
            out.std_err[j] = sigma * systems.unit_errors[j][lane];
        }
        out.coef[0] = if has_intercept { (contrast + origin[size - 1]).hi } else { 0.0 };
        out.std_err[0] = sigma * variance.hi.sqrt();
        out.anchor.copy_from_slice(origin);
        let mut rise = systems.coef[0].hi[lane];
        if self.anchors_at_means {
            for j in 1..size {
                out.anchor[j - 1] += sums.get(j, 0).hi / weight.hi;
                rise += (out.anchor[j - 1] - origin[j - 1]) * out.coef[j];
            }
        }
        out.anchor[size - 1] += rise;
        let penalty: f64 =
            ridge.iter().zip(&out.coef[1..]).map(|(ridge, coef)| ridge * coef * coef).sum();
        *out.r2 = if spans_constant {
            1.0 - left / sums.squares(size)
        } else {
            (explained.hi + penalty) / (explained.hi + left)
        };
        true
    }

    /// Makes a pass of its own over a fit's rows.
    pub fn gather_alone(&mut self, fit: usize, span: Range<usize>) -> Result<()> {
        let gathered =
            Moments::gather(&self.rows.within(span), self.settings.fit_intercept, self.workers)?;
        gathered.map_or(Ok(()), |moments| self.solve_alone(fit, moments))
    }

    fn solve_alone(&mut self, fit: usize, moments: Moments) -> Result<()> {
        let Self { settings, workers, .. } = *self;
        let out = self.solved.push(fit, moments.rows);
        for j in (0..moments.columns()).filter(|&j| moments.root_mean_square(j) != 0.0) {
            let has_overflowed = !moments.products[(j, j)].hi.is_finite();
            check_magnitude(
                if has_overflowed { f64::INFINITY } else { moments.root_mean_square(j) },
                || self.rows.label(j),
            )?;
        }
        let features = moments.features();
        let penalty = Penalty::on_moments(settings, &Coding::new(self.schema, settings), &moments);
        let roles = Roles::plain(features, settings.fit_intercept);
        let (reduction, mut gram) = Reduction::new(Arc::new(moments.into()), roles, &[], workers)?;
        penalty.trust_covered(&mut gram);
        let ridge = penalty.ridge().to_vec();
        let factored = Factored::new(Arc::new(gram), None, ridge, None, workers)?;
        let covariance = Covariance::new(Arc::new(reduction), Arc::new(factored), true, workers)?;
        let moments = &covariance.state().numbers;
        let line = covariance.line(0);
        let estimates = [line.intercept].into_iter().chain(line.coef.iter());
        let mut unit_errors =
            covariance.contrasts((0..=features).collect(), None, workers)?.unit_errors;
        // A constant column could as well have the intercept's part, unless it is meant as one.
        let constant = || covariance.dependence().constant.iter().copied();
        let ones = constant().find(|&j| {
            settings.fit_intercept && moments.means[j].hi == 1.0 && self.schema.may_be_ones(j)
        });
        if constant().any(|j| moments.means[j].hi != 0.0 && Some(j) != ones) {
            unit_errors[0] = f64::NAN;
        }
        let sigma = if settings.is_penalised() { f64::NAN } else { covariance.sigma(0) };
        for (j, (estimate, error)) in estimates.zip(unit_errors).enumerate() {
            out.coef[j] = if error.is_nan() { error } else { estimate.hi };
            out.std_err[j] = sigma * error;
        }
        out.coef[0] = if settings.fit_intercept { out.coef[0] } else { 0.0 };
        out.anchor.copy_from_slice(covariance.gram().centre.rounded());
        let origin: TwoWordVec = out.anchor[..features].iter().copied().collect();
        out.anchor[features] = (line.intercept + line.coef.dot(&origin)).hi;
        let Optimum { mut explained, mut left, .. } = *covariance.optimum(0);
        if settings.is_penalised() {
            let terms = penalty.ridge().iter().zip(line.coef.rounded());
            let cost =
                moments.weight.hi * terms.map(|(ridge, coef)| ridge * coef * coef).sum::<f64>();
            explained += cost;
            left -= cost;
        } else {
            explained = covariance.explained(0, covariance.spans_constant()).0;
        }
        *out.r2 = explained / (explained + left);
        if (0..=features).any(|j| out.coef[j].is_nan() && Some(j) != ones.map(|j| 1 + j)) {
            self.solved.unidentified.push(fit);
        }
        Ok(())
    }
}
