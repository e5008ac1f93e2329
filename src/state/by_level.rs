//! All that a squared-loss fit needs of its rows.
//!
//! A dummy's products are its level's sums and its links, so a category of any size needs no columns.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Moments;
use super::layout::{Column, Layout};
use super::links::{Link, Links};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::{TwoWord, TwoWordVec};

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    /// Of the features that are no categories, and of the targets.
    pub numbers: Moments,
    pub levels: LevelSums,
}

/// The vectors have an entry for each level. Without categories there are none. States that
/// differ in a few columns, as the stages of an instrumented fit do, share the others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LevelSums {
    pub categories: Vec<Range<usize>>,
    pub weights: TwoWordVec,
    /// For each column of the numbers, `Σ weight · (value - mean)`.
    pub sums: Vec<Arc<TwoWordVec>>,
    pub links: Arc<Links>,
}

impl From<Moments> for State {
    fn from(numbers: Moments) -> Self {
        Self { numbers, levels: LevelSums::default() }
    }
}

impl LevelSums {
    pub fn new(
        categories: Vec<Range<usize>>,
        weights: TwoWordVec,
        sums: Vec<TwoWordVec>,
        links: impl Into<Arc<Links>>,
    ) -> Self {
        Self {
            categories,
            weights,
            sums: sums.into_iter().map(Arc::new).collect(),
            links: links.into(),
        }
    }

    /// A generous bound on the memory to gather the sums of so many levels and columns, and solve them.
    pub fn working_bytes(levels: usize, columns: usize) -> usize {
        levels.saturating_mul(96 * (columns + 8))
    }

    pub fn count(&self) -> usize {
        self.weights.len()
    }

    /// Whether work on them takes less time than starting a thread, even in two words.
    pub fn are_few(&self) -> bool {
        const MOST_LEVELS_AND_LINKS: usize = 4096;
        self.count() + self.links.len() <= MOST_LEVELS_AND_LINKS
    }

    pub fn category_of(&self, level: usize) -> usize {
        self.categories.partition_point(|category| category.end <= level)
    }

    /// Each level's weighted sum of these effects over its rows.
    pub fn times(&self, effects: &TwoWordVec) -> TwoWordVec {
        let mut sums: TwoWordVec = self
            .weights
            .iter()
            .zip(effects.iter())
            .map(|(weight, effect)| weight * effect)
            .collect();
        self.links.add_times(effects, &mut sums);
        sums
    }

    /// The weight of a category's rows. Its own levels give it, so that their shares add up to 1.
    fn total(&self, category: usize) -> TwoWord {
        self.categories[category].clone().map(|level| self.weights.get(level)).sum()
    }
}

impl State {
    /// One that only holds the place of these columns.
    pub fn blank(layout: &Layout, numbers: usize, targets: usize) -> Result<Self> {
        let numbers = Moments::blank(numbers, targets);
        if layout.categories.is_empty() {
            return Ok(numbers.into());
        }
        let levels = LevelSums {
            categories: layout.level_ranges(),
            weights: (0..layout.levels()).map(|_| 1.0).collect(),
            sums: vec![TwoWordVec::zeros(layout.levels()).into(); numbers.columns()],
            links: Links::new(layout.levels(), [].into_iter())?.into(),
        };
        Ok(Self { numbers, levels })
    }

    pub fn targets(&self) -> usize {
        self.numbers.columns() - self.numbers.features()
    }

    /// How many times the heaviest row outweighs the lightest link.
    pub fn unevenness(&self) -> f64 {
        if !self.numbers.weighted {
            return 1.0;
        }
        self.numbers.heaviest_or_unit() / self.levels.links.lightest()
    }

    pub fn mean(&self, column: Column) -> TwoWord {
        match column {
            Column::Number(j) => self.numbers.means[j],
            Column::Level(level) => self.levels.weights.get(level) / self.numbers.weight,
        }
    }

    /// The same for each coefficient's column in float64, which is quicker for many levels.
    pub fn rounded_means(&self, layout: &Layout) -> Vec<f64> {
        let mut means = vec![0.0; layout.width];
        let categories: Vec<_> = (0..layout.categories.len()).collect();
        for place in layout.places_without(&categories) {
            means[place] = self.mean(layout.column(place)).hi;
        }
        for own in &layout.categories {
            let weights = &self.levels.weights.hi[own.levels_with_coefs()];
            for (mean, weight) in means[own.coefs.clone()].iter_mut().zip(weights) {
                *mean = weight / self.numbers.weight.hi;
            }
        }
        means
    }

    /// The weighted sum of a column's squared deviations.
    pub fn squares(&self, column: Column) -> f64 {
        match column {
            Column::Number(j) => self.numbers.squares(j),
            Column::Level(level) => {
                let elsewhere = self.numbers.weight - self.levels.weights.get(level);
                self.mean(column).hi * elsewhere.hi.max(0.0)
            }
        }
    }

    /// The standard deviation of each coefficient's column or, uncentred, its root mean square.
    pub fn spreads(&self, layout: &Layout, is_centred: bool) -> Vec<f64> {
        let spread = |column: Column| {
            let deviation = (self.squares(column) / self.numbers.weight.hi).sqrt();
            if is_centred { deviation } else { deviation.hypot(self.mean(column).hi) }
        };
        (0..layout.width).map(|place| spread(layout.column(place))).collect()
    }

    /// The moments of some coefficients' columns, and of the targets.
    pub fn select(&self, layout: &Layout, places: &[usize]) -> Result<Cow<'_, Moments>> {
        if layout.categories.is_empty() && places.len() == self.numbers.features() {
            return Ok(Cow::Borrowed(&self.numbers));
        }
        let columns: Vec<_> = places.iter().map(|&place| layout.column(place)).collect();
        self.moments_of(&columns).map(Cow::Owned)
    }

    pub fn moments_of(&self, columns: &[Column]) -> Result<Moments> {
        require_memory(Moments::working_bytes(columns.len(), columns.len() + self.targets(), 0))?;
        let number = |column: &Column| if let Column::Number(j) = *column { Some(j) } else { None };
        let numbers: Vec<_> = columns.iter().map(number).collect();
        let targets: Vec<_> = (0..self.targets()).collect();
        let mut moments = self.numbers.widened(&numbers, &targets);
        let dummies = dummies_among(columns);
        if dummies.is_empty() {
            return Ok(moments);
        }
        let levels = &self.levels;
        let totals: Vec<_> = (0..levels.categories.len()).map(|c| levels.total(c)).collect();
        let targets = targets.iter().map(|target| Some(self.numbers.features() + target));
        let numbers: Vec<_> = numbers.into_iter().chain(targets).collect();
        for (done, &(i, level)) in dummies.iter().enumerate() {
            let weight = levels.weights.get(level);
            let total = totals[levels.category_of(level)];
            let share = weight / total;
            moments.means[i] = share;
            moments.nonzero[i] = weight.hi > 0.0;
            moments.products[(i, i)] = share * (total - weight);
            for &(j, other) in &dummies[..done] {
                moments.products[(i, j)] = -(share * levels.weights.get(other));
            }
            for (j, number) in numbers.iter().enumerate() {
                number.inspect(|&own| moments.products[(i, j)] = levels.sums[own].get(level));
            }
        }
        let places = self.places_of(&dummies)?;
        for &(i, level) in &dummies {
            for Link { partner, weight } in levels.links.of(level) {
                places[partner].checked_sub(1).inspect(|&j| moments.products[(i, j)] += weight);
            }
        }
        Ok(moments)
    }

    /// For each of some columns and then each target, every level's `Σ weight · (value - mean)`.
    pub fn sums_by_level(&self, columns: &[Column]) -> Result<Vec<Cow<'_, TwoWordVec>>> {
        let levels = &self.levels;
        require_memory(LevelSums::working_bytes(levels.count(), columns.len() + self.targets()))?;
        let mut of_dummies = self.sums_of_dummies(&dummies_among(columns))?.into_iter();
        let of_column = |column: &Column| match *column {
            Column::Number(j) => Cow::Borrowed(&*levels.sums[j]),
            Column::Level(_) => Cow::Owned(of_dummies.next().unwrap_or_default()),
        };
        let of_targets =
            levels.sums[self.numbers.features()..].iter().map(|own| Cow::Borrowed(&**own));
        Ok(columns.iter().map(of_column).chain(of_targets).collect())
    }

    fn sums_of_dummies(&self, dummies: &[(usize, usize)]) -> Result<Vec<TwoWordVec>> {
        let levels = &self.levels;
        if dummies.is_empty() {
            return Ok(Vec::new());
        }
        let dummies: Vec<_> = dummies.iter().map(|&(_, level)| level).enumerate().collect();
        let places = self.places_of(&dummies)?;
        let mut sums: Vec<_> = dummies.iter().map(|_| TwoWordVec::zeros(levels.count())).collect();
        for (owner, &own) in places.iter().enumerate() {
            for Link { partner, weight } in levels.links.of(owner) {
                if let Some(i) = places[partner].checked_sub(1) {
                    sums[i].set(owner, weight);
                }
                if let Some(i) = own.checked_sub(1) {
                    sums[i].set(partner, weight);
                }
            }
        }
        let total = levels.total(0);
        for (sums, (_, level)) in sums.iter_mut().zip(dummies) {
            let weight = levels.weights.get(level);
            sums.set(level, weight);
            sums.add_scaled(-weight / total, &levels.weights);
        }
        Ok(sums)
    }

    /// For each level, one more than its dummy's place, or 0 if it has none.
    fn places_of(&self, dummies: &[(usize, usize)]) -> Result<Vec<usize>> {
        let mut places = zeros(self.levels.count())?;
        for &(place, level) in dummies {
            places[level] = place + 1;
        }
        Ok(places)
    }

    /// That of a line. It is worked in two words, as a small difference of large sums.
    pub fn mean_squared_error(
        &self,
        layout: &Layout,
        coef: &TwoWordVec,
        intercept: TwoWord,
        target: usize,
    ) -> f64 {
        let Self { numbers, levels } = self;
        let mut effects = TwoWordVec::zeros(levels.count());
        // The error is the effects plus these multiples of the numbers, and a constant.
        let mut terms = vec![(numbers.features() + target, -TwoWord::ONE)];
        for (place, coef) in coef.iter().enumerate().filter(|(_, coef)| coef.hi != 0.0) {
            match layout.column(place) {
                Column::Number(j) => terms.push((j, coef)),
                Column::Level(level) => effects.set(level, coef),
            }
        }
        let mut constant = intercept;
        let mut squares = TwoWord::ZERO;
        for &(i, factor) in &terms {
            constant += factor * numbers.means[i];
            squares +=
                factor * terms.iter().map(|&(j, c)| c * numbers.products[(i, j)]).sum::<TwoWord>();
            levels.sums.get(i).inspect(|sums| squares += factor * effects.dot(&**sums) * 2.0);
        }
        for (level, effect) in effects.iter().enumerate() {
            let shared = levels.links.of(level).map(|link| link.weight * effects.get(link.partner));
            let own = levels.weights.get(level) * (effect + constant * 2.0);
            squares += effect * (own + shared.sum::<TwoWord>() * 2.0);
        }
        (squares / numbers.weight + constant * constant).hi.max(0.0)
    }
}

/// The place and the level of each column that is one.
fn dummies_among(columns: &[Column]) -> Vec<(usize, usize)> {
    let level = |(place, column): (usize, &Column)| match *column {
        Column::Level(level) => Some((place, level)),
        Column::Number(_) => None,
    };
    columns.iter().enumerate().filter_map(level).collect()
}
