//! Loads the normal equations of several fits side by side, and judges which of their answers can stand.

use std::array::from_fn;
use std::ops::Range;

use super::columns::Number;
use super::relations::{ColumnSums, Relations};
use super::survey::Survey;
use crate::design::Coding;
use crate::error::Result;
use crate::inference::NO_RESIDUAL;
use crate::kernels::{Lanes, Workers, vectorised};
use crate::objective::Penalty;
use crate::solve::{Floats, MOST_CONDITION, SYSTEMS, SideBySide, UnitErrors, roots};
use crate::state::{Decays, Running};
use crate::table::Rows;

/// The columns are independent if their rounding, times their unit errors, adds up to less than 1.
const MOST_NOISE: f64 = 0.1;
/// Fewer residual degrees of freedom round to none, and leave no errors.
const LEAST_DF: f64 = 0.5;
/// A column whose centred squares are at most this share of its squares may be a constant.
pub const LEAST_VARIATION: f64 = 1e-20;
/// Sums of squares in this range have lost no digits to underflow, and their products don't overflow.
pub const SAFE_SQUARES: Range<f64> = 1e-200..1e200;

/// A fit that has been summed, and waits for its solve.
pub struct SummedFit {
    /// Several are a cohort, and the rest is of its core.
    pub fits: Range<usize>,
    pub span: Range<usize>,
    pub sums: Running,
    pub origin: Vec<f64>,
    /// The row whose decay is 1.
    pub present: usize,
    /// A penalty is for a whole window, so a core's is multiplied by this: the window's rows over its own.
    pub penalty_factor: f64,
}

/// What the sums are of.
#[derive(Clone, Copy, PartialEq)]
pub enum Parts {
    Groups,
    Windows,
    /// The rows that all the windows of a cohort hold.
    Cores,
}

/// How one fit's system differs from its sums.
pub struct Amendments {
    /// What the penalty adds to the diagonal.
    pub(super) ridge: Vec<f64>,
    /// The rows of the system that are the identity's: for the levels that the fit lacks, its own
    /// baselines, the numbers that never leave the origin, and the spares. They are in order.
    pub(super) left_out: Vec<usize>,
}

pub struct Systems<'a> {
    pub(super) survey: &'a Survey<'a>,
    /// The columns, and the intercept.
    pub(super) size: usize,
    /// For each column, or none without a penalty.
    alphas: Vec<f64>,
    epsilons: Vec<f64>,
    /// For each column: whether anyone asked for its coefficient.
    pub(super) are_wanted: Vec<bool>,
    pub(super) equations: SideBySide,
    pub(super) errors: UnitErrors,
    pub(super) relations: Relations,
    pub(super) amendments: [Amendments; SYSTEMS],
    columns: Vec<ColumnSums>,
    /// Whether some column never leaves its origin in some system.
    has_still_column: bool,
    /// Whether each system's columns are clearly independent, and its sums have kept their digits.
    pub(super) are_clear: [bool; SYSTEMS],
    /// Each system's rounding, times its unit errors.
    noise: Floats,
    /// Each system's residual squares, what its unit errors are multiplied by, and the contrast's unit error.
    pub(super) left: Floats,
    pub(super) scales: Floats,
    pub(super) of_contrast: Floats,
    /// Whether the anchors move from the origin, which is one of the rows and so must not be kept.
    pub(super) anchors_at_means: bool,
}

impl<'a> Systems<'a> {
    /// For sums of these rows.
    pub fn new(
        survey: &'a Survey<'a>,
        rows: &Rows,
        parts: Parts,
        workers: &Workers,
    ) -> Result<Self> {
        let size = rows.columns();
        let coding = Coding::of_every_level(&survey.schema);
        let mut alphas = Vec::new();
        if survey.settings.is_penalised() {
            let by_column = coding.expand(survey.settings);
            alphas = Penalty::new(&by_column, size - 1).curvature().to_vec();
        }
        Ok(Self {
            survey,
            size,
            epsilons: (0..size - 1).map(|j| rows.precision(j).epsilon).collect(),
            are_wanted: (0..size - 1).map(|j| !coding.is_nuisance(j)).collect(),
            equations: SideBySide::new(size, workers)?,
            errors: UnitErrors::new(
                size,
                alphas.is_empty() && survey.clock.is_some(),
                parts == Parts::Cores,
                workers,
            )?,
            relations: Relations::new(&survey.columns, rows),
            amendments: from_fn(|_| Amendments { ridge: alphas.clone(), left_out: Vec::new() }),
            columns: vec![ColumnSums::default(); size + 1],
            has_still_column: false,
            are_clear: [false; SYSTEMS],
            noise: [0.0; SYSTEMS],
            left: [0.0; SYSTEMS],
            scales: [0.0; SYSTEMS],
            of_contrast: [0.0; SYSTEMS],
            anchors_at_means: parts == Parts::Groups && survey.columns.has_intercept,
            alphas,
        })
    }

    /// There is a fit for every lane, of which the first `count` are new. If they `can_stray`, it says
    /// which may be far from their origins.
    pub fn solve(
        &mut self,
        waiting: &[SummedFit],
        count: usize,
        can_stray: bool,
        workers: &Workers,
    ) -> Result<[bool; SYSTEMS]> {
        self.load(waiting);
        for (lane, own) in waiting[..count].iter().enumerate() {
            self.amend(lane, own);
        }
        self.equations.solve(workers)?;
        self.errors.measure(&self.equations, count, workers)?;
        Ok(vectorised(
            #[inline(always)]
            || {
                self.relations.find(&self.equations, &self.errors, &self.columns);
                self.judge();
                self.measure_noise(waiting);
                if can_stray { self.may_be_far() } else { [false; SYSTEMS] }
            },
        ))
    }

    /// Without an intercept, the constant's row is the identity's, and the contrast finds whether
    /// the columns span a constant. With one, the contrast is the intercept.
    fn load(&mut self, waiting: &[SummedFit]) {
        let has_intercept = self.survey.columns.has_intercept;
        let size = self.size;
        let waiting = &waiting[..SYSTEMS];
        self.equations.load(from_fn(|lane| waiting[lane].sums.triangles().0));
        if let Some(sandwiches) = &mut self.errors.found.sandwiches {
            sandwiches.load(from_fn(|lane| waiting[lane].sums.triangles().1));
        }
        for (lane, own) in waiting.iter().enumerate() {
            for (column, origin) in self.columns[1..].iter_mut().zip(&own.origin) {
                column.to_zero[lane] = -origin;
            }
        }
        vectorised(
            #[inline(always)]
            || {
                for (i, column) in self.columns.iter_mut().enumerate() {
                    column.total = self.equations.entry(i, 0).hi;
                    column.squares = self.equations.entry(i, i).hi;
                    column.counts = [1.0; SYSTEMS];
                    let identity = Lanes { hi: [f64::from(i == 0); SYSTEMS], ..Lanes::ZERO };
                    *self.equations.entry(size + 1, i) = if has_intercept {
                        if i == 0 { identity } else { Lanes { hi: column.to_zero, ..Lanes::ZERO } }
                    } else {
                        let total = std::mem::replace(self.equations.entry(i, 0), identity);
                        if i == 0 { Lanes::ZERO } else { total }
                    };
                }
                let squares = self.columns[1..size].iter().flat_map(|own| own.squares);
                self.has_still_column = squares.filter(|&own| own == 0.0).count() > 0;
            },
        );
    }

    /// Adds one system's penalty, and takes out its idle columns.
    fn amend(&mut self, lane: usize, SummedFit { sums, origin, penalty_factor, .. }: &SummedFit) {
        let Amendments { ridge, left_out } = &mut self.amendments[lane];
        let Survey { settings, columns, .. } = self.survey;
        for (ridge, alpha) in ridge.iter_mut().zip(&self.alphas) {
            *ridge = alpha * (sums.get(0, 0).hi * penalty_factor);
        }
        if !ridge.is_empty() && settings.standardizes() {
            for j in columns.numbers.iter().map(|own| own.column) {
                // A column that hardly varies is scaled in another way, so NaN sends it on alone.
                let centred = sums.squares(1 + j);
                let size = sums.get(1 + j, 1 + j).hi + sums.get(0, 0).hi * origin[j].powi(2);
                let varies = centred > LEAST_VARIATION * size;
                ridge[j] = if varies { self.alphas[j] * centred } else { f64::NAN };
            }
        }
        for (j, &ridge) in (1..).zip(&*ridge) {
            self.equations.entry(j, j).set(lane, sums.get(j, j) + ridge);
        }
        left_out.clear();
        if let Some(sandwiches) =
            self.errors.found.sandwiches.as_mut().filter(|_| !columns.has_intercept)
        {
            sandwiches.leave_out(lane, 0);
        }
        if columns.numbers.len() < columns.width || self.has_still_column {
            self.leave_out_idle(lane, sums, origin);
        }
    }

    #[inline(never)]
    fn leave_out_idle(&mut self, lane: usize, sums: &Running, origin: &[f64]) {
        let Amendments { ridge, left_out } = &mut self.amendments[lane];
        let columns = &self.survey.columns;
        for category in &columns.categories {
            let mut needs_baseline = category.has_baseline;
            for j in category.columns.clone().map(|column| 1 + column) {
                if sums.get(j, j).hi == 0.0 || std::mem::take(&mut needs_baseline) {
                    left_out.push(j);
                }
            }
        }
        for Number { column, has_level, .. } in &columns.numbers {
            let j = 1 + column;
            if sums.get(j, j).hi != 0.0 || sums.get(j, 0).hi != 0.0 {
                continue;
            }
            // About a smaller origin, a column's steps could be too small to square.
            let is_idle = match origin[*column] {
                0.0 => ridge.is_empty() || *has_level,
                value => ridge.is_empty() && SAFE_SQUARES.contains(&value.powi(2)),
            };
            left_out.extend(is_idle.then_some(j));
        }
        left_out.extend(columns.spares.iter().map(|own| 1 + own.column));
        left_out.sort_unstable();
        for &j in &*left_out {
            self.columns[j].counts[lane] = 0.0;
            if let Some(sandwiches) = &mut self.errors.found.sandwiches {
                sandwiches.leave_out(lane, j);
            }
            self.equations.leave_out(lane, j, sums.get(j, j).hi == 0.0);
        }
    }

    /// Finds which of the solved systems are clear.
    #[inline(always)]
    fn judge(&mut self) {
        let root_weights = roots(self.columns[0].total);
        let mut condition = self.errors.found.condition;
        let mut noise = [0.0; SYSTEMS];
        for j in 1..self.size {
            let ColumnSums { squares, to_zero, counts, .. } = &self.columns[j];
            let epsilon = self.epsilons[j - 1];
            let errors = &self.errors.found.classical[j];
            let norms = &self.equations.pivots[j].norm;
            for lane in 0..SYSTEMS {
                let error = errors[lane] * counts[lane];
                noise[lane] +=
                    error * epsilon * (norms[lane] + to_zero[lane].abs() * root_weights[lane]);
            }
            if squares.iter().fold(false, |any, own| any | !SAFE_SQUARES.contains(own)) {
                for lane in (0..SYSTEMS).filter(|&lane| counts[lane] > 0.0) {
                    // A penalty settles a column of zeros.
                    let is_settled = squares[lane] == 0.0 && !self.alphas.is_empty();
                    if !is_settled && !SAFE_SQUARES.contains(&squares[lane]) {
                        condition[lane] = f64::NAN;
                    }
                }
            }
        }
        self.noise = noise;
        self.are_clear = from_fn(|lane| {
            let of_y = self.columns[self.size].squares[lane];
            condition[lane] <= MOST_CONDITION
                && noise[lane] <= MOST_NOISE
                && self.relations.doubts[lane] == 0.0
                && (self.relations.counts[lane] == 0.0 || self.alphas.is_empty())
                && (SAFE_SQUARES.contains(&of_y) || of_y == 0.0)
        });
    }

    /// Whether a clear system's columns are still clearly independent, if their squares grow by this factor.
    pub(super) fn stays_independent(&self, lane: usize, growth: f64) -> bool {
        self.noise[lane] * growth.sqrt() <= MOST_NOISE
    }

    /// What turns a fit's residual squares into the factor of its unit variances. NaN if it has no errors.
    /// The `trace` is that of its sandwich, if it has one.
    #[inline(always)]
    pub(super) fn divisor(
        &self,
        lane: usize,
        rows: u64,
        decays: Decays,
        trace: Option<f64>,
    ) -> f64 {
        let columns = self.size - usize::from(!self.survey.columns.has_intercept);
        let parameters = columns - self.amendments[lane].left_out.len();
        let mut df = rows as f64 - parameters as f64 + self.relations.counts[lane];
        let mut typical = 1.0;
        if let Some(trace) = trace {
            typical = decays.typical();
            df = decays.residual_df(trace / typical);
        }
        if df >= LEAST_DF && self.alphas.is_empty() { df * typical } else { f64::NAN }
    }

    /// Divisions and roots are slow one at a time, so all the lanes' are taken here.
    #[inline(always)]
    fn measure_noise(&mut self, waiting: &[SummedFit]) {
        let waiting = &waiting[..SYSTEMS];
        let y_squares = *self.equations.entry(self.size, self.size);
        let [by_constant, explained] = self.equations.explained;
        let left = (y_squares - by_constant - explained).hi;
        let sandwiches = self.errors.found.sandwiches.as_ref();
        self.of_contrast = match sandwiches {
            Some(own) => own.unit_errors[self.size],
            None => roots(self.equations.contrast[1].hi),
        };
        let mut variances = [0.0; SYSTEMS];
        for (lane, SummedFit { sums, .. }) in waiting.iter().enumerate() {
            let is_real = left[lane] > NO_RESIDUAL * y_squares.hi[lane];
            self.left[lane] = if is_real { left[lane] } else { 0.0 };
            let trace = sandwiches.map(|own| own.trace[lane]);
            variances[lane] = self.left[lane] / self.divisor(lane, sums.rows, sums.decays, trace);
        }
        self.scales = roots(variances);
    }

    /// Whether each system has some column that may be far from its origin.
    #[inline(always)]
    fn may_be_far(&self) -> [bool; SYSTEMS] {
        let weights = self.columns[0].total;
        let mut verdicts = [false; SYSTEMS];
        for ColumnSums { total, squares, .. } in &self.columns[1..] {
            for (lane, verdict) in verdicts.iter_mut().enumerate() {
                *verdict |= Running::may_be_far(weights[lane], total[lane], squares[lane]);
            }
        }
        verdicts
    }
}
