//! Changes the columns of a state that no longer has their rows.

use std::sync::Arc;

use super::by_level::{LevelSums, State};
use super::layout::{Column, Layout};
use crate::error::{Result, require_memory};
use crate::kernels::{TwoWord, TwoWordVec};

/// Adds a multiple of a feature to another of the state's numbers.
#[derive(Clone, Copy)]
pub struct Shear {
    pub column: usize,
    pub source: usize,
    pub factor: TwoWord,
}

/// A column that a state could have: multiples of its numbers, plus the effects of each row's levels.
pub struct Predictions {
    effects: TwoWordVec,
    slopes: Vec<(usize, TwoWord)>,
    mean: TwoWord,
    /// By level.
    sums: TwoWordVec,
}

impl State {
    pub fn copied(&self) -> Result<Self> {
        require_memory(LevelSums::working_bytes(self.levels.count(), self.numbers.columns()))?;

        Ok(self.clone())
    }

    /// With its numbers in another order, of which the first few are `features`. `None` is a column of zeros.
    #[must_use]
    pub fn rearranged(mut self, order: &[Option<usize>], features: usize) -> Self {
        self.numbers = self.numbers.picked(order, features);
        let count = self.levels.count();
        let sums = &self.levels.sums;
        let take = |from: &Option<usize>| match from.and_then(|j| sums.get(j)) {
            Some(own) => own.clone(),
            None => TwoWordVec::zeros(count).into(),
        };
        if count > 0 {
            self.levels.sums = order.iter().map(take).collect();
        }
        self
    }

    pub fn shear(&mut self, shears: &[Shear]) {
        for &shear in shears {
            self.shear_once(shear);
        }
    }

    fn shear_once(&mut self, Shear { column, source, factor }: Shear) {
        let numbers = &mut self.numbers;
        // Two targets have no product.
        let partners =
            if column < numbers.features() { numbers.columns() } else { numbers.features() };
        let products = &mut numbers.products;
        let mixed = products[(column, source)];
        for j in (0..partners).filter(|&j| j != column) {
            let added = products[(source, j)] * factor;
            products[(column, j)] += added;
        }
        let added = (mixed + products[(column, source)]) * factor;
        products[(column, column)] += added;
        let added = numbers.means[source] * factor;
        numbers.means[column] += added;
        numbers.nonzero[column] = numbers.root_mean_square(column) > 0.0;
        if let Ok([sums, theirs]) = self.levels.sums.get_disjoint_mut([column, source]) {
            Arc::make_mut(sums).add_scaled(factor, &**theirs);
        }
    }

    /// A line's predictions. `numbers` gives the place of each of the layout's.
    pub fn predictions(
        &self,
        layout: &Layout,
        numbers: impl Fn(usize) -> usize,
        coef: &TwoWordVec,
        intercept: TwoWord,
    ) -> Predictions {
        let levels = &self.levels;
        let mut effects = TwoWordVec::zeros(layout.levels());
        let mut slopes = Vec::new();
        for (place, factor) in coef.iter().enumerate() {
            match layout.column(place) {
                Column::Level(level) => effects.set(level, factor),
                Column::Number(j) => slopes.push((numbers(j), factor)),
            }
        }
        let of_effects = effects.dot(&levels.weights) / self.numbers.weight;
        let mut mean = intercept + of_effects;
        let own = effects.iter().zip(levels.weights.iter());
        let mut sums: TwoWordVec =
            own.map(|(effect, weight)| (effect - of_effects) * weight).collect();
        levels.links.add_times(&effects, &mut sums);
        for &(j, slope) in &slopes {
            mean += slope * self.numbers.means[j];
        }
        let terms = slopes.iter().filter_map(|&(j, slope)| Some((slope, &**levels.sums.get(j)?)));
        sums.add_each(&terms.collect::<Vec<_>>());
        Predictions { effects, slopes, mean, sums }
    }

    /// Writes them in a column of zeros.
    pub fn set_predictions(&mut self, column: usize, predictions: Predictions) {
        let Predictions { effects, slopes, mean, sums } = predictions;
        let Self { numbers, levels } = self;
        numbers.means[column] = mean;
        if let Some(own) = levels.sums.get_mut(column) {
            *own = sums.into();
        }
        // Its square comes last, as it takes the other products.
        for j in (0..numbers.columns()).filter(|&j| j != column).chain([column]) {
            let of_effects = levels.sums.get(j).map_or(TwoWord::ZERO, |sums| effects.dot(&**sums));
            let of_slopes: TwoWord =
                slopes.iter().map(|&(i, slope)| slope * numbers.products[(i, j)]).sum();
            numbers.products[(column, j)] = of_effects + of_slopes;
        }
        numbers.nonzero[column] = numbers.root_mean_square(column) > 0.0;
    }

    /// Gives the first target residuals with this sum of squares, which no column explains any of.
    pub fn add_noise(&mut self, squares: f64) {
        let y = self.numbers.features();
        self.numbers.products[(y, y)] += TwoWord::from(squares);
        self.numbers.nonzero[y] = true;
    }
}
