//! Weights that halve with a row's age.
//!
//! A row's weight is its precision `s` times its decay `d`. Its noise stays `σ²/s` however old it is.
//! So the estimates have the covariance `σ²·A⁻¹BA⁻¹`, where A is the state under the weights `s·d`, and B
//! that under `s·d²`.

use std::ops::{Add, Range};

use super::by_level::State;
use crate::error::{Error, Result, zeros};
use crate::kernels::{TwoWord, Workers};
use crate::settings::Halflife;
use crate::table::{Field, Rows, Table};

/// No weight or unit halves more often than this, so every row still counts.
const MOST_HALVINGS: i32 = 1000;

#[inline]
pub(super) fn halvings(from: TwoWord, to: TwoWord, halflife: Halflife) -> f64 {
    ((to.hi - from.hi) + (to.lo - from.lo)) / halflife.length()
}

/// The sums of some rows' decays, and of their squares.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Decays {
    pub total: f64,
    pub squares: f64,
}

impl Decays {
    pub fn of(decay: f64) -> Self {
        Self { total: decay, squares: decay * decay }
    }

    /// How many rows of equal weight would tell as much (Kish 1965).
    pub fn effective_rows(self) -> f64 {
        self.total / self.typical()
    }

    /// The effective rows, less the `trace` of a fit's sandwich, with the typical decay as 1. So a
    /// level that has stopped costs less than one.
    #[inline]
    pub fn residual_df(self, trace: f64) -> f64 {
        self.effective_rows() - trace
    }

    /// The decay that counts as one row.
    pub fn typical(self) -> f64 {
        self.squares / self.total
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self { total: self.total * factor, squares: self.squares * factor * factor }
    }
}

impl Add for Decays {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { total: self.total + other.total, squares: self.squares + other.squares }
    }
}

/// What a fit that forgets keeps beside its state.
#[derive(Clone)]
pub struct Memory {
    pub ages: Ages,
    /// The same rows under their squared decays.
    pub squared: State,
}

/// What a stream must know of its rows' ages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ages {
    /// The newest row that counts has a decay of 1.
    pub decays: Decays,
    /// Its date, or its place as counted from the next row to come.
    pub newest: TwoWord,
    /// The weights of the state, and of the squared one, are the rows' own times 2 to these powers.
    pub log_scales: [f64; 2],
    /// Whether any rows came with weights.
    pub is_weighted: bool,
    /// Whether the times are dates, and not durations or places.
    pub has_dates: bool,
}

/// Some more rows, as of the newest so far.
pub struct Aged {
    pub ages: Ages,
    pub once: Decayed,
    /// With the decays squared.
    pub twice: Decayed,
}

pub struct Decayed {
    /// None is above 1. A row that doesn't count has 0.
    pub weights: Vec<f64>,
    /// How often the unit of the earlier state must halve. It is even.
    shift: i32,
}

/// An earlier state ages by whole powers of 4, which only change its unit and round nothing.
/// The new rows are made heavier by the `factor` that this leaves.
struct Rescaling {
    shift: i32,
    factor: f64,
    log_scale: f64,
}

impl Rescaling {
    /// The state owes so many `halvings`, and the new weights are in units of 2 to the power `unit`.
    fn new(halvings: f64, unit: f64) -> Self {
        let owed = halvings + unit;
        let shift = 2.0 * (owed / 2.0).ceil();
        #[allow(clippy::cast_possible_truncation)] // It is whole, and saturates.
        Self { shift: shift as i32, factor: (owed - shift).exp2(), log_scale: owed - shift - unit }
    }
}

impl Ages {
    /// Once so many more rows have come, whether they count or not.
    #[must_use]
    pub fn after(self, rows: usize, halflife: Halflife) -> Self {
        let passed = if halflife.is_span() { 0.0 } else { rows as f64 };
        Self { newest: self.newest - passed, ..self }
    }
}

impl Aged {
    /// `None` if no row counts. Without `on`, a row's time is its place.
    pub fn new(
        rows: &Rows,
        on: Option<&Table>,
        halflife: Halflife,
        earlier: Option<Ages>,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let dates = on.map(|on| on.read_dates(rows.drops_missing(), workers)).transpose()?;
        let time = |row: usize| dates.as_ref().map_or((row as f64).into(), |own| own.get(row));
        let mut weights = zeros(rows.len())?;
        workers.for_each(rows.x.chunks_of(&mut weights, 1), |(range, weights)| {
            rows.screen_with_levels(range).map(|own| weights.copy_from_slice(&own))
        })?;
        let later = |a: TwoWord, b: TwoWord| if (b.hi, b.lo) > (a.hi, a.lo) { b } else { a };
        let counted = (0..rows.len()).filter(|&row| weights[row] > 0.0);
        let Some(newest) = counted.map(time).reduce(later) else { return Ok(None) };
        let has_dates = on.is_some_and(|on| *on.field(0) == Field::Date);
        let earlier = earlier.unwrap_or(Ages { newest, has_dates, ..Ages::default() });
        if has_dates != earlier.has_dates {
            let kind = if earlier.has_dates { "dates" } else { "no dates" };
            return Err(Error::Mismatch(format!(
                "the earlier rows had {kind} as on, so these can't be aged against them; give on and halflife as they were, or start again with fit"
            )));
        }
        let newest = later(newest, earlier.newest);

        let most = f64::from(MOST_HALVINGS);
        let elapsed = halvings(earlier.newest, newest, halflife).min(4.0 * most);
        let unit = f64::from(rows.weight_exponent);
        let once = Rescaling::new(earlier.log_scales[0] + elapsed, unit);
        let twice = Rescaling::new(earlier.log_scales[1] + 2.0 * elapsed, unit);
        let least = (-most).exp2();
        let mut decays = earlier.decays.times((-elapsed).exp2());
        let mut squared = zeros(rows.len())?;
        let age = |(range, weights, squared): (Range<usize>, &mut [f64], &mut [f64])| {
            let mut decays = Decays::default();
            for ((row, weight), squared) in range.zip(weights).zip(squared) {
                if *weight > 0.0 {
                    let decay = halvings(newest, time(row), halflife).max(-most).exp2();
                    *squared = (*weight * twice.factor * decay * decay).max(least);
                    *weight = (*weight * once.factor * decay).max(least);
                    decays = decays + Decays::of(decay);
                }
            }
            Ok(decays)
        };
        let jobs = rows.x.chunks_of(&mut weights, 1).zip(rows.x.chunks_of(&mut squared, 1));
        let jobs = jobs.map(|((range, weights), (_, squared))| (range, weights, squared));
        workers.fold(jobs, age, |own| decays = decays + own)?;

        let is_weighted = earlier.is_weighted || rows.is_weighted();
        let log_scales = [once.log_scale, twice.log_scale];
        Ok(Some(Self {
            ages: Ages { decays, newest, log_scales, is_weighted, has_dates },
            once: Decayed { weights, shift: once.shift },
            twice: Decayed { weights: squared, shift: twice.shift },
        }))
    }
}

impl Decayed {
    /// Brings the state of the earlier rows to the present.
    pub fn age(&self, earlier: &mut State) {
        let exponent = &mut earlier.numbers.weight_exponent;
        *exponent = exponent.saturating_sub(self.shift).clamp(-MOST_HALVINGS, MOST_HALVINGS);
    }
}

impl Memory {
    /// What brings the squared state's sums to the unit of `state`, with the typical decay as 1.
    pub fn unit(&self, state: &State) -> f64 {
        let [ours, theirs] = self.ages.log_scales;
        let exponent = self.squared.numbers.weight_exponent - state.numbers.weight_exponent;
        (f64::from(exponent) + ours - theirs).exp2() / self.ages.decays.typical()
    }
}
