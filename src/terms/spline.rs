//! Cubic B-splines, as R's `bs`. Beyond their bounds they go on as straight lines.

use super::inputs::{Inputs, Weigh};
use super::program::evaluate;
use crate::error::{Error, Result, reserve};
use crate::formula::{Basis, Knots, Variable};
use crate::kernels::{Workers, vectorised};
use crate::label::Label;
use crate::table::Selection;

const DEGREE: usize = 3;
/// R moves a knot that falls on a bound by this share of the way to the next.
const SHOVE: f64 = 1.0 / 8.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Spline {
    /// In order, with each bound `DEGREE + 1` times.
    knots: Vec<f64>,
}

impl Spline {
    /// `breaks` are the lower bound, the knots and the upper bound. `None` unless they are in order.
    pub fn new(breaks: &[f64]) -> Option<Self> {
        let (&lower, &upper) = breaks.first().zip(breaks.last())?;
        if !(lower < upper && breaks.is_sorted() && (upper - lower).is_finite()) {
            return None;
        }
        Some(Self { knots: [&[lower; DEGREE], breaks, &[upper; DEGREE]].concat() })
    }

    pub fn breaks(&self) -> &[f64] {
        &self.knots[DEGREE..self.knots.len() - DEGREE]
    }

    /// The first function is left out, since they all add up to 1.
    pub fn width(knots: &Knots) -> usize {
        knots.count.saturating_add(DEGREE)
    }

    /// That of a variable, if it has one. What the formula leaves open comes from the rows that count.
    pub fn of(
        variable: &Variable,
        inputs: &Inputs,
        weigh: Weigh,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let Basis::Spline(knots) = &variable.basis else { return Ok(None) };
        let mut values = Vec::new();
        if knots.need_data() {
            values = observed(variable, inputs, weigh, workers)?;
        }
        let extremes = |[least, most]: [f64; 2], &x: &f64| {
            [if x < least { x } else { least }, if x > most { x } else { most }]
        };
        let [least, most] =
            values.iter().fold([values.first().copied().unwrap_or(f64::NAN); 2], extremes);
        let lower = knots.lower.unwrap_or(least);
        let upper = knots.upper.unwrap_or(most);
        if lower > least || upper < most {
            values.retain(|x| (lower..=upper).contains(x));
        }
        let inner = knots
            .inner
            .clone()
            .unwrap_or_else(|| shoved_inside(quantiles(&mut values, knots.count), lower, upper));
        let spline = Self::new(&[&[lower], &inner[..], &[upper]].concat());
        spline.map(Some).ok_or_else(|| {
            Error::Mismatch(format!(
                "the term {} needs a lower bound below its upper one, and its knots between them, but \
                 the bounds are {lower} and {upper}, and the knots {inner:?}. Give it a column that \
                 varies, or set lower_bound and upper_bound",
                Label::Name(variable.name.clone())
            ))
        })
    }

    /// Each function's values, a column after another, by the recurrence of Cox and de Boor.
    pub fn basis(&self, values: &[f64]) -> Vec<f64> {
        // The first function's knots start one before these.
        let knots = &self.knots[1..];
        let lower = knots[0];
        let upper = knots[knots.len() - 1];
        let rows = values.len();
        let mut basis = vec![0.0; rows * (knots.len() - 1)];
        let mut at = values.to_vec();
        vectorised(
            #[inline(always)]
            || {
                for x in &mut at {
                    *x = x.clamp(lower, upper);
                }
                for (span, column) in knots.windows(2).zip(basis.chunks_mut(rows.max(1))) {
                    let end =
                        if span[0] < span[1] && span[1] == upper { f64::INFINITY } else { span[1] };
                    column
                        .iter_mut()
                        .zip(&at)
                        .for_each(|(own, &x)| *own = f64::from(span[0] <= x) * f64::from(x < end));
                }
                for degree in 1..=DEGREE {
                    if degree == DEGREE {
                        // The last step is linear in x, with a third of the functions' slopes.
                        at.iter_mut()
                            .zip(values)
                            .for_each(|(within, x)| *within += DEGREE as f64 * (x - *within));
                    }
                    for (i, span) in knots.windows(degree + 2).enumerate() {
                        let reciprocal = |width: f64| if width > 0.0 { width.recip() } else { 0.0 };
                        let start = span[0];
                        let end = span[degree + 1];
                        let rise = reciprocal(span[degree] - start);
                        let fall = reciprocal(end - span[1]);
                        let (own, next) = basis[i * rows..].split_at_mut(rows);
                        for ((own, next), x) in own.iter_mut().zip(&*next).zip(&at) {
                            *own = (x - start) * rise * *own + (end - x) * fall * next;
                        }
                    }
                }
            },
        );
        basis.truncate(rows * (knots.len() - DEGREE - 1));
        basis
    }
}

fn observed(
    variable: &Variable,
    inputs: &Inputs,
    weigh: Weigh,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let mut all = Vec::new();
    reserve(&mut all, inputs.table.rows())?;
    let in_chunk = |rows: std::ops::Range<usize>| {
        let mut values = evaluate(&variable.program, inputs, &Selection::Run(rows.clone()));
        let mut weights = weigh(rows)?.into_iter();
        values.retain(|x| weights.next() > Some(0.0) && x.is_finite());
        Ok(values)
    };
    workers.fold(inputs.table.chunks(), in_chunk, |values| all.extend(values))?;
    Ok(all)
}

/// So many, evenly spaced, by R's default rule.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn quantiles(values: &mut [f64], count: usize) -> Vec<f64> {
    let Some(last) = values.len().checked_sub(1) else { return vec![f64::NAN; count] };
    let position = |k: usize| (last * k) as f64 / (count + 1) as f64;
    let ranks = (1..=count).flat_map(|k| [position(k).floor(), position(k).ceil()]);
    let mut ranks: Vec<_> = ranks.map(|rank| rank as usize).collect();
    ranks.sort_unstable();
    ranks.dedup();
    select(values, 0, &ranks);
    let quantile = |k: usize| {
        let below = values[position(k).floor() as usize];
        below + position(k).fract() * (values[position(k).ceil() as usize] - below)
    };
    (1..=count).map(quantile).collect()
}

/// Puts the values of some ranks in their sorted places. The first value's place is `start`.
fn select(values: &mut [f64], start: usize, ranks: &[usize]) {
    let middle = ranks.len() / 2;
    let Some(&rank) = ranks.get(middle) else { return };
    let (below, _, above) = values.select_nth_unstable_by(rank - start, f64::total_cmp);
    select(below, start, &ranks[..middle]);
    select(above, rank + 1, &ranks[middle + 1..]);
}

/// A knot on a bound would make a column of zeros.
fn shoved_inside(mut knots: Vec<f64>, lower: f64, upper: f64) -> Vec<f64> {
    let first = knots.iter().copied().find(|&knot| knot > lower).unwrap_or(lower);
    for knot in knots.iter_mut().filter(|knot| **knot == lower) {
        *knot += SHOVE * (first - lower);
    }
    let last = knots.iter().copied().rfind(|&knot| knot < upper).unwrap_or(upper);
    for knot in knots.iter_mut().filter(|knot| **knot == upper) {
        *knot -= SHOVE * (upper - last);
    }
    knots
}
