//! Brings a state or a fit to columns that have more levels, or another order.

use std::borrow::Cow;

use ndarray::{Array1, Array2};

use super::coding::Coding;
use super::schema::{Kind, Schema};
use crate::error::Result;
use crate::settings::{Init, Settings};
use crate::state::{Column, Moves, State};
use crate::table::GAP_LEVEL;

/// Where each of our inputs and our targets stands among another model's.
pub struct Orders {
    pub features: Vec<usize>,
    pub targets: Vec<usize>,
}

impl Schema {
    /// Each feature's place among those of `narrower`, unless it is new.
    fn places_in(&self, narrower: &Self, orders: Option<&Orders>) -> Result<Vec<Option<usize>>> {
        let order = |j: usize| orders.map_or(j, |own| own.features[j]);
        match self.expansion().zip(narrower.expansion()) {
            Some((ours, theirs)) => ours.places_in(theirs, &order),
            None => Ok((0..self.features.count).map(|j| Some(order(j))).collect()),
        }
    }

    /// From a state that is padded for the features that are new.
    fn moves(&self, narrower: &Self, places: &[Option<usize>], orders: Option<&Orders>) -> Moves {
        // Each feature's place among the numbers, or that of its first level.
        let mut starts = Vec::new();
        let mut numbers = 0;
        let mut next_level = 0;
        for kind in (0..narrower.features.count).map(|j| narrower.kind(j)) {
            let count = if let Kind::Category(_) = kind { &mut next_level } else { &mut numbers };
            starts.push(*count);
            *count += kind.width();
        }
        let mut moves = Moves {
            numbers: Vec::new(),
            targets: orders
                .map_or_else(|| (0..self.targets.count).collect(), |own| own.targets.clone()),
            levels: Vec::new(),
            categories: Vec::new(),
        };
        for (j, &from) in places.iter().enumerate() {
            let Kind::Category(ours) = self.kind(j) else {
                // A column of zeros follows the numbers.
                moves.numbers.push(from.map_or(numbers, |from| starts[from]));
                continue;
            };
            let first = moves.levels.len();
            if let Some(from) = from
                && let Kind::Category(theirs) = narrower.kind(from)
            {
                let mut find = theirs.finder();
                moves
                    .levels
                    .extend(ours.names().iter().map(|name| Some(starts[from] + find(name)?)));
            } else {
                moves.levels.extend(
                    ours.names().iter().map(|name| (name == GAP_LEVEL).then_some(next_level)),
                );
                next_level += 1;
            }
            moves.categories.push(first..moves.levels.len());
        }
        moves
    }

    /// Whether a state of `narrower` has these numbers already.
    pub fn has_numbers_of(&self, narrower: &Self) -> bool {
        self.expansion().zip(narrower.expansion()).is_none_or(|(ours, theirs)| ours.is_like(theirs))
    }

    /// These columns without the levels that have no weight in the `state`. That loses them too, as does one `alike`.
    pub fn without_idle_levels(
        &self,
        state: &mut State,
        alike: Option<&mut State>,
    ) -> Result<Self> {
        let weights = &state.levels.weights.hi;
        let is_kept = |level: usize| weights[level] > 0.0;
        if (0..weights.len()).all(is_kept) {
            return Ok(self.clone());
        }
        let mut moves = Moves {
            numbers: (0..state.numbers.features()).collect(),
            targets: (0..state.targets()).collect(),
            levels: Vec::new(),
            categories: Vec::new(),
        };
        for levels in &state.levels.categories {
            let first = moves.levels.len();
            moves.levels.extend(levels.clone().filter(|&level| is_kept(level)).map(Some));
            moves.categories.push(first..moves.levels.len());
        }
        let schema = self.narrowed(is_kept);
        for state in alike.into_iter().chain([state]) {
            *state = state.moved(&moves)?;
        }
        Ok(schema)
    }

    /// With only some levels, which go by their numbers in a state.
    fn narrowed(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let mut schema = self.clone();
        let mut first = 0;
        for kind in &mut schema.kinds {
            let Kind::Category(levels) = kind else { continue };
            let numbered = (first..).zip(levels.names());
            let kept = numbered.filter(|&(level, _)| is_kept(level));
            first += levels.count();
            if kept.clone().count() < levels.count() {
                *levels = levels.with_only(kept.map(|(_, name)| name.clone()).collect()).into();
            }
        }
        schema
    }

    /// The state of `narrower` with these columns. Without `orders`, they are in its order.
    pub fn widened<'a>(
        &self,
        state: &'a State,
        narrower: &Self,
        orders: Option<&Orders>,
    ) -> Result<Cow<'a, State>> {
        let mut pairs = self.categories().zip(narrower.categories());
        if orders.is_none()
            && self.has_numbers_of(narrower)
            && pairs.all(|((_, ours), (_, theirs))| ours.names() == theirs.names())
        {
            return Ok(Cow::Borrowed(state));
        }
        let places = self.places_in(narrower, orders)?;
        let new_categories = self.categories().filter(|&(j, _)| places[j].is_none()).count();
        let padded = places.contains(&None).then(|| state.padded(new_categories)).transpose()?;
        let mut moved =
            padded.as_ref().unwrap_or(state).moved(&self.moves(narrower, &places, orders))?;
        if let Some((ours, theirs)) = self.expansion().zip(narrower.expansion()) {
            moved.shear(&ours.refill_from(theirs, &|j| orders.map_or(j, |own| own.features[j]))?);
        }
        Ok(Cow::Owned(moved))
    }
}

impl Coding<'_> {
    /// A start at an earlier fit, which may have had fewer levels or other baselines.
    pub fn start_from(
        &self,
        coef: &Array2<f64>,
        intercept: &Array1<f64>,
        schema: &Schema,
        settings: &Settings,
    ) -> Result<Init> {
        let earlier = Coding::new(schema, settings).layout();
        let mut numbers = Vec::new();
        let mut effects = Array2::zeros((coef.nrows(), earlier.levels()));
        for (place, values) in coef.columns().into_iter().enumerate() {
            match earlier.column(place) {
                Column::Number(_) => numbers.push(values),
                Column::Level(level) => effects.column_mut(level).assign(&values),
            }
        }
        let moves = self.schema.moves(schema, &self.schema.places_in(schema, None)?, None);
        let effect =
            |level: usize| match moves.levels[level].filter(|&from| from < earlier.levels()) {
                Some(from) => effects.column(from).to_owned(),
                None => Array1::zeros(coef.nrows()),
            };
        let layout = self.layout();
        let mut start = Array2::zeros((coef.nrows(), layout.width));
        for (place, mut values) in start.columns_mut().into_iter().enumerate() {
            match layout.column(place) {
                Column::Number(j) => {
                    numbers.get(moves.numbers[j]).inspect(|own| values.assign(own));
                }
                Column::Level(level) => values.assign(&effect(level)),
            }
        }
        let mut intercept = intercept.clone();
        for own in layout.categories.iter().filter(|own| own.has_baseline()) {
            let baseline = effect(own.levels.start);
            intercept += &baseline;
            own.coefs.clone().for_each(|place| start.column_mut(place).scaled_add(-1.0, &baseline));
        }
        Ok(Init::Given { coef: start, intercept })
    }
}
