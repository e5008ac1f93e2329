//! Levels and columns whose rows have all but faded, in a fit's `Memory` and in a window's `Running` sums.
//!
//! A faint level's rows can't be taken out of the sums. So they go to their category's heaviest level,
//! where they are lost in the rounding. A fit keeps a column until its squares would underflow, but a
//! window only while its rows are within the horizon.

use std::ops::Range;

use super::by_level::State;
use super::forgetting::Memory;
use super::gather::SMALLEST_MAGNITUDE;
use super::running::{LANES, Running};
use super::sums::Placed;
use crate::error::{Result, reserve};
use crate::kernels::{Quad, TwoWord, TwoWordVec, Workers, row_start};

/// A level with less of the weight, about 2⁻⁶⁴, is forgotten. Beside a fainter baseline, two words
/// would soon not tell the other levels from the intercept.
const FAINT: f64 = 5e-20;
/// Windows forget a column whose rows have a lower mean decay, about 2⁻⁸⁰.
/// Until then, those beyond the horizon cost it no digit.
const STOPPED: f64 = 1e-24;

fn heaviest(levels: Range<usize>, weight: impl Fn(usize) -> f64) -> usize {
    levels.max_by(|&a, &b| weight(a).total_cmp(&weight(b))).unwrap_or(0)
}

impl Memory {
    /// Leaves a faint level no weight.
    pub fn forget_faded(&mut self, state: &mut State, workers: &Workers) -> Result<()> {
        self.clear_faded_columns(state);
        let weights = &state.levels.weights.hi;
        let is_faint = |level: usize| weights[level] < FAINT * state.numbers.weight.hi;
        if !(0..weights.len()).any(is_faint) {
            return Ok(());
        }
        let mut places = Vec::new();
        reserve(&mut places, weights.len())?;
        for levels in &state.levels.categories {
            let heir = heaviest(levels.clone(), |level| weights[level]);
            places.extend(levels.clone().map(|own| if is_faint(own) { heir } else { own }));
        }
        for state in [state, &mut self.squared] {
            let categories = state.levels.categories.clone();
            *state = State::sum(&[Placed { state, places: places.clone() }], categories, workers)?;
        }
        Ok(())
    }

    /// A column that has long been 0 becomes a column of zeros, before its squares underflow.
    fn clear_faded_columns(&mut self, state: &mut State) {
        /// A mean below this may have lost its digits to underflow.
        const LEAST_MEAN: f64 = 1e-290;
        for j in 0..state.numbers.columns() {
            // Only faint rows can make a mean so small beside the root mean square.
            let size = state.numbers.root_mean_square(j);
            let is_faint = state.numbers.means[j].hi.abs() <= LEAST_MEAN.max(FAINT.sqrt() * size);
            if state.numbers.nonzero[j] && size < SMALLEST_MAGNITUDE && is_faint {
                self.clear_column(state, j);
            }
        }
    }

    /// Among one term's products with levels, those of a faint level go with it.
    pub fn forget_faded_among(&mut self, state: &mut State, products: &[usize]) {
        let squares: Vec<_> =
            products.iter().map(|&j| state.numbers.root_mean_square(j).powi(2)).collect();
        let least = FAINT * squares.iter().sum::<f64>();
        for (&j, _) in products.iter().zip(squares).filter(|&(_, own)| own > 0.0 && own < least) {
            self.clear_column(state, j);
        }
    }

    fn clear_column(&mut self, state: &mut State, column: usize) {
        for State { numbers, levels } in [state, &mut self.squared] {
            numbers.nonzero[column] = false;
            numbers.means[column] = TwoWord::ZERO;
            numbers.products.update(|a, b, product| {
                if a == column || b == column {
                    *product = TwoWord::ZERO;
                }
            });
            if let Some(sums) = levels.sums.get_mut(column) {
                *sums = TwoWordVec::zeros(sums.len()).into();
            }
        }
    }
}

impl Running {
    /// Whether a level, counted in `[1, X]`, has rows but would be forgotten beside this total `weight`.
    pub fn is_faint(&self, j: usize, weight: f64) -> bool {
        let own = self.get(j, 0).hi;
        own > 0.0 && own < FAINT * weight
    }

    /// Gives the rows of each faint level to the heaviest of these `levels`.
    pub fn forget_faded(&mut self, levels: Range<usize>) {
        for faint in levels.clone() {
            if self.is_faint(faint, self.get(0, 0).hi) {
                let heir = heaviest(levels.clone(), |level| self.get(level, 0).hi);
                let (once, twice) = self.sums.split_at_mut(row_start(self.size));
                merge_levels(once, self.size, faint, heir);
                merge_levels(twice, self.size - 1, faint, heir);
            }
        }
    }

    /// Puts each of these columns at its origin, if it has long stayed there. Its coefficient would rest
    /// on old rows alone, of which the horizon leaves only some.
    pub fn forget_stopped(&mut self, columns: impl Iterator<Item = usize>) {
        let (once, twice) = self.sums.split_at_mut(row_start(self.size));
        let weight = entry(twice, 0, 0).hi;
        let least_decay = STOPPED * (weight / entry(once, 0, 0).hi);
        for j in columns {
            let squares = entry(twice, j, j).hi;
            let is_old = squares < least_decay * entry(once, j, j).hi;
            // An old spike also makes the squares old, but recent rows then still give the column a mean.
            if is_old && entry(twice, j, 0).hi.abs() <= (FAINT * weight).sqrt() * squares.sqrt() {
                clear_column(once, self.size, j);
                clear_column(twice, self.size - 1, j);
            }
        }
    }
}

/// The run and the lane of an entry in a padded triangle.
fn place(i: usize, j: usize) -> (usize, usize) {
    (row_start(i.max(j)) + i.min(j) / LANES, i.min(j) % LANES)
}

fn entry(sums: &[Quad], i: usize, j: usize) -> TwoWord {
    let (run, lane) = place(i, j);
    sums[run].lane(lane)
}

fn set_entry(sums: &mut [Quad], i: usize, j: usize, value: TwoWord) {
    let (run, lane) = place(i, j);
    sums[run].set(lane, value);
}

fn clear_column(sums: &mut [Quad], size: usize, column: usize) {
    (0..size).for_each(|j| set_entry(sums, column, j, TwoWord::ZERO));
}

/// Adds one dummy of a padded triangle to another of its category, and leaves it 0.
fn merge_levels(sums: &mut [Quad], size: usize, from: usize, into: usize) {
    for j in (0..size).filter(|&j| j != into) {
        let partner = if j == from { into } else { j };
        set_entry(sums, into, partner, entry(sums, into, partner) + entry(sums, from, j));
        set_entry(sums, from, j, TwoWord::ZERO);
    }
}
