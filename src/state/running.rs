//! Sums that grow a row at a time, for parts too small or too many for a pass of their own.

use super::forgetting::{Ages, Decays, Memory};
use super::gather::centred;
use super::passes::Sums;
use super::{Layout, LevelSums, Link, Links, Moments, State, check_magnitude, owned_pairs};
use crate::error::Result;
use crate::kernels::{Quad, Triangle, TwoWord, TwoWordVec, row_start, vectorised};
use crate::table::Rows;

pub(super) const LANES: usize = 4;

/// Centring a column may cancel this much of its squares for each row.
const MOST_CANCELLATION: f64 = 1e4;

/// The products of `[1, X - origin, y - origin]` for one target, in two words.
///
/// X has a dummy for every level, whose origin is 0. So a level or a link that no row has is exactly 0.
#[derive(Clone)]
pub struct Running {
    pub rows: u64,
    /// They stay 0 unless the reader has a clock.
    pub decays: Decays,
    pub(super) size: usize,
    /// The sums are in units of 2 to this power, which follows the heaviest row that they hold.
    weight_exponent: i32,
    /// That row's weight in those units, with its decay.
    pub(super) heaviest: f64,
    /// The lower triangle by row, with each row padded to whole runs. If it forgets, that under the squared
    /// decays follows, without y's row, which no error needs.
    pub(super) sums: Vec<Quad>,
}

/// Weights within half this many powers of 2 of each other can share a unit, so it seldom changes.
const EXPONENT_STEP: i32 = 64;
/// Keeps a unit and its reciprocal finite.
const MOST_EXPONENT: i32 = 15 * EXPONENT_STEP;

/// That of the unit for a positive weight. Any ordinary weight has 0.
fn exponent_for(weight: f64) -> i32 {
    let exponent = i32::try_from(weight.to_bits() >> 52).unwrap_or(0) - 1023;
    let steps = (exponent + EXPONENT_STEP / 2).div_euclid(EXPONENT_STEP);
    (steps * EXPONENT_STEP).clamp(-MOST_EXPONENT, MOST_EXPONENT)
}

impl Running {
    pub fn new(rows: &Rows, forgets: bool) -> Self {
        let size = rows.columns() + 1;
        Self {
            rows: 0,
            decays: Decays::default(),
            size,
            weight_exponent: 0,
            heaviest: 0.0,
            sums: vec![Quad::ZERO; row_start(size) + if forgets { row_start(size - 1) } else { 0 }],
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }

    pub fn clear(&mut self) {
        self.rows = 0;
        self.decays = Decays::default();
        self.heaviest = 0.0;
        self.sums.fill(Quad::ZERO);
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.rows = other.rows;
        self.decays = other.decays;
        self.weight_exponent = other.weight_exponent;
        self.heaviest = other.heaviest;
        self.sums.copy_from_slice(&other.sums);
    }

    /// The `factor` is a power of 2.
    fn scale(&mut self, factor: f64) {
        self.heaviest *= factor;
        for run in &mut self.sums {
            run.hi.iter_mut().chain(&mut run.lo).for_each(|word| *word *= factor);
        }
    }

    /// Takes a larger unit, or any at all while there are no rows.
    fn make_room_for(&mut self, weight_exponent: i32) {
        if self.rows == 0 {
            self.weight_exponent = weight_exponent;
        }
        while self.weight_exponent < weight_exponent {
            self.scale(2f64.powi(-EXPONENT_STEP));
            self.weight_exponent += EXPONENT_STEP;
        }
    }

    /// Takes a unit that suits some more rows, and returns the `weight_scale`.
    pub(super) fn admit(&mut self, weights: &[f64]) -> f64 {
        self.make_room_for(exponent_for(weights.iter().copied().fold(0.0, f64::max)));
        self.weight_scale()
    }

    /// Turns a weight into the units of the sums.
    pub fn weight_scale(&self) -> f64 {
        if self.weight_exponent == 0 { 1.0 } else { 2f64.powi(-self.weight_exponent) }
    }

    /// Becomes the rows of both, which must have one origin.
    pub fn join(&mut self, first: &Self, second: &Self) {
        if first.rows == 0 {
            return self.copy_from(second);
        }
        if first.weight_exponent != second.weight_exponent {
            return self.join_across_units(first, second);
        }
        self.rows = first.rows + second.rows;
        self.decays = first.decays + second.decays;
        self.weight_exponent = first.weight_exponent;
        self.heaviest = first.heaviest.max(second.heaviest);
        vectorised(
            #[inline(always)]
            || {
                for (sum, (&a, &b)) in self.sums.iter_mut().zip(first.sums.iter().zip(&second.sums))
                {
                    // Seen through, the loop would be vectorised across the runs, with shuffles.
                    *std::hint::black_box(sum) = a + b;
                }
            },
        );
    }

    #[cold]
    fn join_across_units(&mut self, first: &Self, second: &Self) {
        let mut parts = [first, second];
        parts.sort_by_key(|part| (part.rows > 0, part.weight_exponent));
        let [lighter, heavier] = parts;
        self.copy_from(lighter);
        self.make_room_for(heavier.weight_exponent);
        self.rows += heavier.rows;
        self.heaviest = self.heaviest.max(heavier.heaviest);
        self.decays = self.decays + heavier.decays;
        self.sums.iter_mut().zip(&heavier.sums).for_each(|(sum, &term)| *sum = *sum + term);
    }

    /// `j` is at most `i`.
    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> TwoWord {
        self.sums[row_start(i) + j / LANES].lane(j % LANES)
    }

    /// The padded triangle, and that under the squared decays if there is one.
    #[inline(always)]
    pub fn triangles(&self) -> (&[Quad], &[Quad]) {
        self.sums.split_at(row_start(self.size))
    }

    /// A column's squared deviations from its mean.
    pub fn squares(&self, j: usize) -> f64 {
        (self.get(j, j) - self.get(j, 0) * (self.get(j, 0) / self.get(0, 0))).hi
    }

    /// Whether centring a column would cancel many digits, as it does about a light row that lies far out.
    #[inline(always)]
    pub fn is_far_from_origin(&self, j: usize) -> bool {
        let squares = self.get(j, j).hi;
        Self::may_be_far(self.get(0, 0).hi, self.get(j, 0).hi, squares)
            && squares > MOST_CANCELLATION * self.rows as f64 * self.squares(j)
    }

    /// Most columns are cleared of that in float64, from their `total` and their `squares`.
    #[inline(always)]
    pub fn may_be_far(weight: f64, total: f64, squares: f64) -> bool {
        total * total >= (1.0 - 1.0 / MOST_CANCELLATION) * squares * weight
    }

    /// Of every column, dummies included.
    fn moments(&self, origin: &[f64], rows: &Rows) -> Result<Moments> {
        let mut products = Triangle::zeros(self.size - 1, self.size);
        products.update(|i, j, product| *product = self.get(i, j));
        let sums = Sums { rows: usize::try_from(self.rows).unwrap_or(usize::MAX), products };
        let Self { weight_exponent, heaviest, .. } = *self;
        let mut moments = Moments { weight_exponent, heaviest, ..centred(sums, origin, rows) };
        for j in 0..moments.columns() {
            moments.nonzero[j] = moments.root_mean_square(j) != 0.0;
            if !self.get(1 + j, 1 + j).hi.is_finite() {
                check_magnitude(f64::INFINITY, || rows.label(j))?;
            }
        }
        Ok(moments)
    }

    /// The `state` of rows that have decays, in a unit in which the newest weighs about 1.
    pub fn aged_state(&self, origin: &[f64], rows: &Rows) -> Result<(State, Memory)> {
        let unit = (-(2.0 * self.decays.typical()).log2().ceil()).exp2();
        let state_of = |sums: &[Quad], unit: f64| -> Result<State> {
            let mut own = Self { sums: sums.to_vec(), ..*self };
            own.sums.resize(row_start(self.size), Quad::ZERO);
            own.scale(unit);
            let mut state = own.state(origin, rows)?;
            state.numbers.weighted = true;
            Ok(state)
        };
        let (once, twice) = self.triangles();
        let ages = Ages { decays: self.decays.times(unit), ..Ages::default() };
        let mut squared = state_of(twice, unit * unit)?;
        squared.numbers.heaviest = 0.0;
        Ok((state_of(once, unit)?, Memory { ages, squared }))
    }

    /// Some row must have been added.
    pub fn state(&self, origin: &[f64], rows: &Rows) -> Result<State> {
        let moments = self.moments(origin, rows)?;
        let layout = Layout::of(rows.x);
        if layout.categories.is_empty() {
            return Ok(moments.into());
        }
        let all: Vec<_> = (0..layout.categories.len()).collect();
        let numbers = layout.places_without(&all);
        let dummies: Vec<_> = layout.categories.iter().flat_map(|own| own.coefs.clone()).collect();
        let product = |i: usize, j: usize| self.get(1 + i.max(j), 1 + i.min(j));
        let weights: TwoWordVec = dummies.iter().map(|&j| self.get(1 + j, 0)).collect();
        let about_mean = |i: usize| {
            let mut sums: TwoWordVec = dummies.iter().map(|&j| product(i, j)).collect();
            sums.add_scaled(-self.get(1 + i, 0) / self.get(0, 0), &weights);
            sums
        };
        let sums = numbers.iter().copied().chain([layout.width]).map(about_mean).collect();
        let categories = layout.level_ranges();
        let mut links = Vec::new();
        for [owners, partners] in owned_pairs(&categories) {
            for owner in categories[owners].clone() {
                for partner in categories[partners].clone() {
                    let weight = product(dummies[owner], dummies[partner]);
                    links.extend((weight.hi > 0.0).then_some((owner, Link { partner, weight })));
                }
            }
        }
        let links = Links::new(dummies.len(), links.iter().copied())?;
        let numbers: Vec<_> = numbers.into_iter().map(Some).collect();
        Ok(State {
            numbers: moments.widened(&numbers, &[0]),
            levels: LevelSums::new(categories, weights, sums, links),
        })
    }
}
