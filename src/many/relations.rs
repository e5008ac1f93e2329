//! Judges the columns that a solve side by side has set aside.
//!
//! It takes only the clear cases: the earlier columns reproduce such a one to well within their rounding,
//! and each of them plainly has a part in that or plainly has none. The general solver would say the same.

use std::array::from_fn;

use super::ambiguity::SOLVING_ERROR;
use super::columns::SharedColumns;
use crate::solve::{Floats, Pivot, SYSTEMS, SideBySide, UnitErrors, roots};
use crate::state::RESOLUTION;
use crate::table::Rows;

/// A relation may leave this share of its columns' rounding.
const MOST_LEFT: f64 = 0.5;
/// And no more than this of the columns themselves, since a very heavy row overstates their rounding.
const MOST_SHARE_LEFT: f64 = 1e-12;
/// A column with a smaller share of its relation leaves the others nearly dependent, and their
/// coefficients would magnify whatever a new row misses it by.
const LEAST_OWN_SHARE: f64 = 1e-4;
/// A column has a part if the relation would miss by so many times its rounding without it.
const LEAST_PART: f64 = 16.0;
/// Leaving out a term with this share of a relation changes no verdict on a row to predict.
const NEGLIGIBLE: f64 = SOLVING_ERROR / 10.0;

/// What the waiting fits' sums say of one of `[1, X, y]`, in float64.
#[derive(Clone, Copy, Default)]
pub struct ColumnSums {
    pub total: Floats,
    pub squares: Floats,
    /// The step from its origin.
    pub to_zero: Floats,
    /// 1, or 0 where it is left out.
    pub counts: Floats,
}

/// The norm of a column or a sum of columns, and of its rounding as `Rounding` has that.
#[derive(Clone, Copy, Default)]
struct Size {
    norm: Floats,
    own: Floats,
    as_float64: Floats,
}

/// One of X's columns.
struct Column {
    epsilon: f64,
    is_level: bool,
    /// Between 1 and 2, so that no two relations cancel in the move.
    stride: f64,
    size: Size,
    spread: Floats,
    /// Where it is set aside, the squares that its relation may yet miss by.
    slack: Floats,
}

pub struct Relations {
    has_intercept: bool,
    columns: Vec<Column>,
    /// How many each system has.
    pub counts: Floats,
    /// Above 0 where one of them is not clear.
    pub doubts: Floats,
    /// The move of an `Ambiguity`, with the intercept first. It is 0 for all that is identified.
    pub null: Vec<Floats>,
    /// What the rounding of a typical row gives along it.
    pub noise: Floats,
    terms: Vec<Floats>,
}

impl Relations {
    pub fn new(shared: &SharedColumns, rows: &Rows) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let column = |j: usize| Column {
            epsilon: rows.precision(j).epsilon,
            is_level: shared.categories.iter().any(|own| own.columns.contains(&j)),
            stride: 1.0 + random.f64(),
            size: Size::default(),
            spread: [1.0; SYSTEMS],
            slack: [0.0; SYSTEMS],
        };
        Self {
            has_intercept: shared.has_intercept,
            columns: (0..rows.features()).map(column).collect(),
            counts: [0.0; SYSTEMS],
            doubts: [0.0; SYSTEMS],
            null: vec![[0.0; SYSTEMS]; rows.columns()],
            noise: [0.0; SYSTEMS],
            terms: vec![[0.0; SYSTEMS]; rows.columns()],
        }
    }

    #[inline(always)]
    pub fn find(&mut self, equations: &SideBySide, errors: &UnitErrors, sums: &[ColumnSums]) {
        self.counts = [0.0; SYSTEMS];
        self.doubts = [0.0; SYSTEMS];
        if !equations.pivots.iter().any(Pivot::is_ever_aside) {
            return;
        }
        self.measure_columns(sums);
        self.null.fill([0.0; SYSTEMS]);
        self.noise = [0.0; SYSTEMS];
        let of_intercept = roots(equations.contrast[1].hi);
        for (j, pivot) in equations.pivots.iter().enumerate().skip(1) {
            if pivot.is_ever_aside() {
                let weights = &errors.found.null_vector(j)[1..];
                self.add(pivot, weights, &errors.found.classical[1..], &of_intercept);
            }
        }
        let root_weights = roots(sums[0].total);
        self.noise = from_fn(|lane| self.noise[lane] / root_weights[lane]);
    }

    /// Whether one system's relations still hold with further rows, which have these `misses` of `[1, X]`.
    pub fn allow(&self, equations: &SideBySide, lane: usize, misses: &[f64]) -> bool {
        let mut columns = self.columns.iter().zip(&equations.pivots[1..]).zip(&misses[1..]);
        columns.all(|((own, pivot), &miss)| pivot.is_aside[lane] == 0.0 || miss <= own.slack[lane])
    }

    #[inline(always)]
    fn measure_columns(&mut self, sums: &[ColumnSums]) {
        let weights = sums[0].total;
        let root_weights = roots(weights);
        for (column, own) in self.columns.iter_mut().zip(&sums[1..]) {
            let mut centred = own.squares;
            let mut whole = own.squares;
            for lane in (0..SYSTEMS).filter(|_| self.has_intercept) {
                let step = own.total[lane] / weights[lane];
                centred[lane] = (own.squares[lane] - step * own.total[lane]).max(0.0);
                whole[lane] = centred[lane] + (step - own.to_zero[lane]).powi(2) * weights[lane];
            }
            let [norm, whole] = [roots(centred), roots(whole)];
            for lane in 0..SYSTEMS {
                let least = RESOLUTION * norm[lane];
                let rounding = |epsilon: f64| (epsilon * whole[lane]).max(least);
                column.size.own[lane] = rounding(column.epsilon);
                column.size.as_float64[lane] = rounding(column.epsilon.min(f64::EPSILON));
            }
            column.size.norm = norm;
            if !column.is_level {
                column.spread = from_fn(|lane| norm[lane] / root_weights[lane]);
            }
        }
    }

    /// Judges one relation, whose last weight is its own column's 1, and adds it to the move.
    #[inline(always)]
    fn add(&mut self, pivot: &Pivot, weights: &[Floats], errors: &[Floats], of_intercept: &Floats) {
        let columns = &self.columns[..weights.len()];
        let own = &columns[columns.len() - 1];
        let mut size = Size::default();
        for (weight, Column { size: term, .. }) in weights.iter().zip(columns) {
            for (lane, weight) in weight.iter().enumerate() {
                size.norm[lane] += weight.abs() * term.norm[lane];
                size.own[lane] += weight.abs() * term.own[lane];
                size.as_float64[lane] += weight.abs() * term.as_float64[lane];
            }
        }
        let mut doubts = [0.0; SYSTEMS];
        let mut largest = [0.0; SYSTEMS];
        let (intercept, terms) = self.terms.split_at_mut(1);
        for (j, (weight, column)) in weights.iter().zip(columns).enumerate() {
            terms[j] = size.part(weight, &errors[j], &column.size.norm, &mut doubts);
            for lane in 0..SYSTEMS {
                let step = terms[j][lane].abs() * column.spread[lane];
                largest[lane] = if step > largest[lane] { step } else { largest[lane] };
            }
        }
        if self.has_intercept {
            intercept[0] = size.part(&pivot.contrast, of_intercept, &[0.0; SYSTEMS], &mut doubts);
        }
        let mut scales = [0.0; SYSTEMS];
        let mut slack = [0.0; SYSTEMS];
        for lane in 0..SYSTEMS {
            let most = (MOST_LEFT * size.as_float64[lane]).min(MOST_SHARE_LEFT * size.norm[lane]);
            slack[lane] = most * most - pivot.squares_left[lane];
            let holds =
                slack[lane] >= 0.0 && own.size.norm[lane] > LEAST_OWN_SHARE * size.norm[lane];
            if pivot.is_aside[lane] > 0.0 {
                self.counts[lane] += 1.0;
                self.doubts[lane] += doubts[lane] + f64::from(!holds);
                scales[lane] = own.stride / largest[lane];
                self.noise[lane] += scales[lane] * size.own[lane];
            }
        }
        self.columns[weights.len() - 1].slack = slack;
        for (step, term) in self.null.iter_mut().zip(&self.terms[..=weights.len()]) {
            for lane in 0..SYSTEMS {
                step[lane] += if scales[lane] > 0.0 { scales[lane] * term[lane] } else { 0.0 };
            }
        }
    }
}

impl Size {
    /// A weight in a relation of this size, or 0 where it is only noise. Over its unit error, it is what
    /// the relation would miss by without that column.
    #[inline(always)]
    fn part(&self, weight: &Floats, error: &Floats, norm: &Floats, doubts: &mut Floats) -> Floats {
        let mut kept = [0.0; SYSTEMS];
        for lane in 0..SYSTEMS {
            let size = weight[lane].abs();
            let is_part = size > LEAST_PART * self.own[lane] * error[lane];
            let is_noise = size <= self.as_float64[lane] * error[lane]
                && size * norm[lane] <= NEGLIGIBLE * self.norm[lane];
            kept[lane] = if is_part { weight[lane] } else { 0.0 };
            doubts[lane] += if is_part | is_noise { 0.0 } else { 1.0 };
        }
        kept
    }
}
