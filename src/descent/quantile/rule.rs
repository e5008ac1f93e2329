//! Each step solves for some rows exactly: a sample, then a band around its fit, and if need be them all.

use super::band::{Band, Mean, nearest, sample, sizes};
use super::interior_point::{Optimum, Side, minimise};
use super::weighted::Regressors;
use crate::descent::rule::{Gradient, Rule, Rules, Solvable, for_targets};
use crate::error::{Result, zeros};
use crate::kernels::ColumnsMut;
use crate::objective::{Check, Context, FromRows, Objective, Point, Position};
use crate::solve::Roles;
use crate::table::Table;

/// After so many bands have misplaced rows, all the rows are the quicker way.
const MOST_BANDS: usize = 4;
/// Residuals round by up to this many times float64's precision of their terms.
const ROUNDINGS: f64 = 16.0;

/// A row this many typical residuals from the fit stays on its side.
const FARTHEST: f64 = 1e3;

type Quantiles = Objective<FromRows<Check>>;
type At = Position<FromRows<Check>>;

pub struct Banded {
    roles: Roles,
    /// The kept columns that may move, unless they all may.
    basis: Option<Vec<usize>>,
    steps: usize,
    has_solved_all: bool,
    /// The rows of the last band.
    band: Vec<usize>,
    /// Where the duals of the last step say that each row lies. A sample's say nothing.
    sides: Vec<Side>,
    /// The rows that lie elsewhere.
    misplaced: Vec<usize>,
    /// The gradient that those duals give, in standardised units.
    imbalance: f64,
}

/// No row's terms are larger than this many of their spreads, so no residual rounds by more.
fn rounding(objective: &Quantiles, at: &At) -> f64 {
    let Objective { coordinates, source, .. } = objective;
    let terms = coordinates.norm(at.point.coefs()) * (source.weights.live as f64).sqrt();
    ROUNDINGS * f64::EPSILON * (terms + at.point.bias.abs() + coordinates.target_size(at.target))
}

/// Once a step has found the outliers of y, their size can only cost digits.
fn rein_in(residuals: &mut [f64], objective: &Quantiles, at: &At) {
    let size = |row: usize| Some(at.estimate.residuals[row].abs()).filter(|&own| own > 0.0);
    let most = FARTHEST * objective.source.weights.rough_median(size).unwrap_or(0.0);
    for residual in residuals {
        *residual = residual.clamp(-most, most);
    }
}

impl Banded {
    pub fn new(roles: Roles, basis: Option<Vec<usize>>) -> Self {
        Self {
            roles,
            basis,
            steps: 0,
            has_solved_all: false,
            band: Vec::new(),
            sides: Vec::new(),
            misplaced: Vec::new(),
            imbalance: 0.0,
        }
    }

    /// The rows of this step. `None` is all of them.
    fn pick(&mut self, objective: &Quantiles, at: &At, x: &Table) -> Option<Vec<usize>> {
        let FromRows { weights, loss } = &objective.source;
        let layout = &self.roles.layout;
        let [first, band] = sizes(weights.live, layout.width + 1, loss.quantiles[at.target]);
        // A band is a copy, with a column for each level.
        let stored = x.entries().min(weights.live * (layout.numbers() + layout.categories.len()));
        let pays =
            2 * first.max(band) * layout.width <= stored && 3 * (first + band) <= weights.live;
        let residuals = &at.estimate.residuals;
        match self.steps {
            _ if !pays || self.has_solved_all || !self.roles.eliminated.is_empty() => None,
            0 => Some(sample(weights.live_rows(), weights.live, first)),
            1 => {
                let rounding = rounding(objective, at);
                self.sides = vec![Side::On; residuals.len()];
                for (side, &residual) in self.sides.iter_mut().zip(residuals) {
                    let off = if residual < 0.0 { Side::Above } else { Side::Below };
                    *side = if residual.abs() <= rounding { Side::On } else { off };
                }
                Some(nearest(residuals, weights, band, rounding))
            }
            // A rare level that the band lacks upsets the whole fit, but its own rows the most.
            2..=MOST_BANDS if self.steps == 2 || self.misplaced.len() <= band => {
                self.misplaced.sort_by(|&a, &b| residuals[b].abs().total_cmp(&residuals[a].abs()));
                let mut rows = std::mem::take(&mut self.band);
                rows.extend(self.misplaced.iter().take(band / 2));
                rows.sort_unstable();
                rows.dedup();
                Some(rows)
            }
            _ => None,
        }
    }

    /// `y − ŷ`. The first step begins at y's median, since `init` may be too far to leave them digits.
    fn residuals_of(
        &self,
        rows: &[usize],
        objective: &Quantiles,
        at: &mut At,
        cx: Context,
    ) -> Result<Vec<f64>> {
        let mut residuals = zeros(rows.len())?;
        if self.steps == 0 {
            at.point.clear();
            let origin = [objective.coordinates.target_origin(at.target)];
            cx.rows()?.y.of_columns(&[at.target])?.read_picked(
                rows,
                &origin,
                ColumnsMut::single(&mut residuals),
            );
            return Ok(residuals);
        }
        residuals.iter_mut().zip(rows).for_each(|(own, &row)| *own = -at.estimate.residuals[row]);
        Ok(residuals)
    }

    fn solve(
        &self,
        rows: &[usize],
        is_all: bool,
        objective: &Quantiles,
        at: &mut At,
        cx: Context,
    ) -> Result<Optimum> {
        let FromRows { weights, loss } = &objective.source;
        let quantile = loss.quantiles[at.target];
        let (x, origin) = (cx.rows()?.x, &objective.coordinates.origin);
        let mut residuals = self.residuals_of(rows, objective, at, cx)?;
        let picked = (is_all && rows.len() < x.rows()).then_some(rows);
        let whole = Regressors {
            x,
            picked,
            origin,
            roles: &self.roles,
            basis: self.basis.as_deref(),
            workers: cx.workers,
        };
        if is_all {
            // The first step on all the rows takes them as they are, since one may be an outlier in X too.
            if self.has_solved_all {
                rein_in(&mut residuals, objective, at);
            }
            let weights: Vec<_> = rows.iter().map(|&row| weights.values[row]).collect();
            return minimise(&whole, residuals, &weights, quantile);
        }
        let mut others = Vec::new();
        if self.steps > 0 {
            let all = [&at.estimate.residuals[..], &weights.values];
            others = Mean::of_each_side(x, origin, rows, &self.sides, all, cx.workers)?;
        }
        let mut band = Band::of(x, origin, rows, residuals, weights, &others)?;
        if self.steps > 0 {
            rein_in(&mut band.residuals, objective, at);
        }
        let roles = &Roles::plain(x.columns(), self.roles.fit_intercept);
        // A band is too short to share among threads.
        let workers = &cx.workers.serial();
        let regressors = Regressors {
            x: &band.x.view().into(),
            origin: &vec![0.0; x.columns()],
            roles,
            workers,
            ..whole
        };
        minimise(&regressors, band.residuals, &band.weights, quantile)
    }

    /// A dependent column is in balance as far as the data's rounding lets it be.
    fn measure(&self, imbalance: &Point, objective: &Quantiles) -> f64 {
        let Objective { coordinates, source, .. } = objective;
        let kept = self.roles.kept();
        let is_held = |place: &usize| {
            let own = self.basis.as_ref().zip(kept.binary_search(place).ok());
            own.is_some_and(|(basis, j)| basis.binary_search(&j).is_err())
        };
        let slopes = coordinates
            .varying()
            .filter(|j| !is_held(j))
            .map(|j| imbalance.coef[j] / coordinates.spreads[j]);
        let bias = coordinates.fit_intercept.then_some(imbalance.bias);
        slopes.chain(bias).map(f64::abs).fold(0.0, f64::max) / source.weights.total
    }
}

impl Rule<FromRows<Check>> for Banded {
    fn step(&mut self, objective: &Quantiles, at: &mut At, cx: Context) -> Result<Gradient> {
        let picked = self.pick(objective, at, cx.rows()?.x);
        let is_all = picked.is_none();
        let rows = picked.unwrap_or_else(|| objective.source.weights.live_rows().collect());
        let Optimum { step, sides, imbalance } = self.solve(&rows, is_all, objective, at, cx)?;
        at.point.combine(&step, |own, change| own + change);
        // Where y is mostly one value, the answer is flat, and not just nearly so.
        let noise = ROUNDINGS * f64::EPSILON * objective.coordinates.target_size(at.target);
        let spreads = objective.coordinates.spreads.iter().chain([&1.0]);
        for (own, spread) in at.point.coef.iter_mut().chain([&mut at.point.bias]).zip(spreads) {
            *own = if (*own * spread).abs() <= noise { 0.0 } else { *own };
        }
        if is_all {
            self.sides = vec![Side::On; at.estimate.residuals.len()];
            self.has_solved_all = true;
        }
        if !self.sides.is_empty() {
            rows.iter().zip(sides).for_each(|(&row, side)| self.sides[row] = side);
        }
        self.band = if is_all { Vec::new() } else { rows };
        self.imbalance = self.measure(&imbalance, objective);
        self.steps += 1;
        Ok(Gradient::Stale)
    }

    /// At the optimum the duals are in balance, and each row lies where they say.
    fn distance(&mut self, objective: &Quantiles, at: &mut At, _: Context) -> Result<f64> {
        if self.sides.is_empty() {
            return Ok(f64::MAX);
        }
        let residuals = &at.estimate.residuals;
        let rounding = rounding(objective, at);
        let miss = |row: usize| {
            let [down, up] = [[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]][self.sides[row] as usize];
            (up * residuals[row]).max(-down * residuals[row]) - rounding
        };
        self.misplaced = (0..residuals.len()).filter(|&row| miss(row) > 0.0).collect();
        let worst = self.misplaced.iter().map(|&row| miss(row)).fold(0.0, f64::max);
        let size = |row: usize| Some(residuals[row].abs()).filter(|&own| own > rounding);
        let typical = (worst > 0.0).then(|| objective.source.weights.rough_median(size)).flatten();
        Ok(self.imbalance.max(worst / typical.unwrap_or(1.0)))
    }
}

impl Solvable for FromRows<Check> {
    fn automatic(objective: &Quantiles, targets: usize, _: f64, _: Context) -> Result<Rules<Self>> {
        let roles = Roles::plain(objective.features(), objective.coordinates.fit_intercept);
        Ok(for_targets(targets, || Banded::new(roles.clone(), None)))
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Quantiles, _: f64) -> Box<dyn Rule<Self>> {
        rule
    }

    fn mean_square(objective: &Quantiles, at: &At, _: Context) -> Result<f64> {
        let weights = &objective.source.weights;
        let squares = at
            .estimate
            .residuals
            .iter()
            .zip(&weights.values)
            .map(|(own, weight)| weight * own * own);
        Ok(squares.sum::<f64>() / weights.total)
    }
}
