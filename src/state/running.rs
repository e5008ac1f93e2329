//! Sums that grow a row at a time, for parts too small or too many for a pass of their own.

use std::ops::Range;

use super::forgetting::{Ages, Clock, Decays, Memory};
use super::gather::centred;
use super::passes::Sums;
use super::{Layout, LevelSums, Link, Links, Moments, State, check_magnitude, owned_pairs};
use crate::error::Result;
use crate::kernels::{Block, Quad, Triangle, TwoWord, TwoWordVec, row_start, vectorised};
use crate::table::Rows;

const LANES: usize = 4;
const BLOCK_ROWS: usize = 128;
/// The blocks that a reader keeps.
const SLOTS: usize = 8;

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
    size: usize,
    /// The sums are in units of 2 to this power, which follows the heaviest row that they hold.
    weight_exponent: i32,
    /// That row's weight in those units, with its decay.
    heaviest: f64,
    /// The lower triangle by row, with each row padded to whole runs. If it forgets, that under the squared
    /// decays follows, without y's row, which no error needs.
    sums: Vec<Quad>,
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
        let mut moments = Moments { weight_exponent, heaviest, ..centred(&sums, origin, rows) };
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

/// Reads rows that all count, in any order, and keeps the last few blocks of them.
pub struct Reader<'a> {
    rows: &'a Rows<'a>,
    words: [Block; 2],
    /// The block that each slot holds.
    held: [usize; SLOTS],
    weights: Vec<f64>,
    /// Each row is `[1, X, y]`, in whole runs.
    values: Vec<Quad>,
    /// With a 0 first.
    origin: Vec<[f64; LANES]>,
    centred: Vec<Quad>,
    /// With the row whose decay is 1.
    pub clock: Option<(&'a Clock, usize)>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Rows<'a>) -> Self {
        let runs = (rows.columns() + 1).div_ceil(LANES);
        Self {
            rows,
            words: [(); 2].map(|()| Block::new(BLOCK_ROWS, rows.columns() + 1)),
            held: [usize::MAX; SLOTS],
            weights: vec![0.0; SLOTS * BLOCK_ROWS],
            values: vec![Quad::from_fn(|i| f64::from(i == 0).into()); SLOTS * BLOCK_ROWS * runs],
            origin: vec![[0.0; LANES]; runs],
            centred: vec![Quad::ZERO; runs],
            clock: None,
        }
    }

    /// Where a row is kept.
    #[inline(always)]
    fn find(&mut self, row: usize) -> usize {
        let block = row / BLOCK_ROWS;
        if self.held[block % SLOTS] != block {
            self.load(block);
        }
        row % (SLOTS * BLOCK_ROWS)
    }

    fn load(&mut self, block: usize) {
        let first = block * BLOCK_ROWS;
        let runs = self.origin.len();
        let [high, low] = &mut self.words;
        let range = first..self.rows.len().min(first + BLOCK_ROWS);
        self.rows.load(range, &vec![0.0; self.rows.columns()], high);
        self.rows.read_all_low_words(first, high, low);
        let values = &mut self.values[block % SLOTS * BLOCK_ROWS * runs..];
        self.weights[block % SLOTS * BLOCK_ROWS..][..high.rows()].copy_from_slice(high.column(0));
        for j in 1..high.columns() {
            for (row, (&hi, &lo)) in
                values.chunks_exact_mut(runs).zip(high.column(j).iter().zip(low.column(j)))
            {
                row[j / LANES].set(j % LANES, TwoWord { hi, lo });
            }
        }
        self.held[block % SLOTS] = block;
    }

    /// Of X and then y. It starts at 0.
    #[inline]
    pub fn origin(&self) -> &[f64] {
        &self.origin.as_flattened()[1..self.words[0].columns()]
    }

    pub fn move_origin_to(&mut self, row: usize) {
        let at = self.find(row) * self.origin.len();
        self.origin.iter_mut().zip(&self.values[at..]).for_each(|(origin, run)| *origin = run.hi);
        self.origin[0][0] = 0.0;
        for category in self.rows.x.encoding.iter().flat_map(|own| &own.categories) {
            self.origin.as_flattened_mut()[1..][category.columns.clone()].fill(0.0);
        }
    }

    /// As it is added, with any decay.
    pub fn weight_of(&mut self, row: usize) -> f64 {
        let at = self.find(row);
        self.weights[at] * self.clock.map_or(1.0, |(clock, present)| clock.decay(row, present))
    }

    pub fn add(&mut self, mut rows: Range<usize>, sums: &mut Running) {
        if !self.rows.is_weighted() {
            return self.add_scaled(rows, 1.0, sums);
        }
        while !rows.is_empty() {
            let in_block = rows.start..rows.end.min((rows.start + 1).next_multiple_of(BLOCK_ROWS));
            rows.start = in_block.end;
            let at = self.find(in_block.start);
            let heaviest = self.weights[at..][..in_block.len()].iter().copied().fold(0.0, f64::max);
            sums.make_room_for(exponent_for(heaviest));
            let scale =
                if sums.weight_exponent == 0 { 1.0 } else { 2f64.powi(-sums.weight_exponent) };
            self.add_scaled(in_block, scale, sums);
        }
    }

    /// `scale` turns a weight into the units of the sums.
    fn add_scaled(&mut self, rows: Range<usize>, scale: f64, sums: &mut Running) {
        sums.rows += rows.len() as u64;
        vectorised(
            #[inline(always)]
            || match sums.size {
                // With a constant size, the loops unroll and a row stays in registers.
                3 => self.add_rows(rows, scale, 3, &mut [Quad::ZERO; 1], sums),
                4 => self.add_rows(rows, scale, 4, &mut [Quad::ZERO; 1], sums),
                5 => self.add_rows(rows, scale, 5, &mut [Quad::ZERO; 2], sums),
                6 => self.add_rows(rows, scale, 6, &mut [Quad::ZERO; 2], sums),
                7 => self.add_rows(rows, scale, 7, &mut [Quad::ZERO; 2], sums),
                size => {
                    let mut centred = std::mem::take(&mut self.centred);
                    self.add_rows(rows, scale, size, &mut centred, sums);
                    self.centred = centred;
                }
            },
        );
    }

    #[inline(always)]
    fn add_rows(
        &mut self,
        rows: Range<usize>,
        scale: f64,
        size: usize,
        centred: &mut [Quad],
        all: &mut Running,
    ) {
        let runs = centred.len();
        for row in rows {
            let at = self.find(row);
            let weight = self.weights[at] * scale;
            let mut decay = 1.0;
            if let Some((clock, present)) = self.clock {
                decay = clock.decay(row, present);
                all.decays = all.decays + Decays::of(decay);
            }
            all.heaviest = all.heaviest.max(weight * decay);
            let values = &self.values[at * runs..][..runs];
            let origin = &self.origin[..runs];
            for run in 0..runs {
                centred[run] = values[run] - Quad { hi: origin[run], lo: [0.0; LANES] };
            }
            let (once, twice) = all.sums.split_at_mut(row_start(size));
            add_products(centred, size, weight * decay, once);
            if !twice.is_empty() {
                add_products(centred, size - 1, weight * decay * decay, twice);
            }
        }
    }
}

/// Adds the weighted products of a row's first values to a padded triangle.
#[inline(always)]
fn add_products(values: &[Quad], size: usize, weight: f64, sums: &mut [Quad]) {
    let sums = &mut sums[..row_start(size)];
    let weights = Quad { hi: [weight; LANES], lo: [0.0; LANES] };
    for run in 0..size.div_ceil(LANES) {
        let weighted = if weight == 1.0 { values[run] } else { values[run] * weights };
        for i in LANES * run..size {
            let value = values[i / LANES].lane(i % LANES);
            let sum = &mut sums[row_start(i) + run];
            *sum = Quad::from_fn(
                #[inline(always)]
                |j| sum.lane(j).plus_product(value, weighted.lane(j)),
            );
        }
    }
}
