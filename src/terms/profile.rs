//! What the features depend on in the data: the levels in products, and the means that fill gaps.

use std::ops::Range;
use std::sync::Arc;

use super::inputs::{Inputs, Weigh};
use crate::error::Result;
use crate::formula::{Formula, Variable};
use crate::kernels::Workers;
use crate::table::{GAP_LEVEL, Levels, Selection, Table};

/// Stands for the mean of a column that has no value yet. Logs and roots take it.
const NO_MEAN: f64 = 1.0;

/// Of the rows that count. They add up, as states do.
#[derive(Clone, Debug, PartialEq)]
pub struct Profiles {
    pub inputs: Vec<Profile>,
    /// Whether they have the means.
    pub can_fill: bool,
    /// In units of 2 to that power. It is 0 if the rows had no need to be read.
    pub weight: f64,
    pub weight_exponent: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// For a category. They are listed only if a product has it.
    pub levels: Option<Arc<Levels>>,
    /// Each level's share of the weight.
    pub shares: Vec<f64>,
    pub mean: f64,
    /// The share of the weight that has a number.
    pub observed: f64,
    pub has_gaps: bool,
}

/// Of some rows.
struct ProfileSums {
    /// For each of a category's codes, if its levels are listed.
    weights: Vec<f64>,
    /// With `observed` as a weight.
    numbers: Profile,
}

impl Profile {
    pub const BLANK: Self =
        Self { levels: None, shares: Vec::new(), mean: NO_MEAN, observed: 0.0, has_gaps: false };

    pub fn of_unlisted_levels() -> Self {
        Self { levels: Some(Levels::unlisted().into()), ..Self::BLANK }
    }

    /// Whether it has had only gaps, and so may turn out to be of any kind.
    pub fn is_empty(&self) -> bool {
        self.has_gaps && self.observed == 0.0
    }

    /// Takes in the numbers of other rows, whose `observed` is in the same unit.
    fn add_numbers(&mut self, other: &Self) {
        let is_first = self.observed == 0.0;
        self.observed += other.observed;
        self.has_gaps |= other.has_gaps;
        if other.observed > 0.0 {
            let step = (other.mean - self.mean) * (other.observed / self.observed);
            self.mean = if is_first { other.mean } else { self.mean + step };
        }
    }

    /// `shares` are those of the two in all the rows.
    fn joined(parts: [&Self; 2], shares: [f64; 2]) -> Self {
        let mut joined = Self::BLANK;
        let Some(like) = parts.iter().find_map(|own| own.levels.as_ref()) else {
            for (own, share) in parts.into_iter().zip(shares) {
                joined.add_numbers(&Self { observed: own.observed * share, ..own.clone() });
            }
            return joined;
        };
        if like.count() == 0 {
            return Self { levels: Some(like.clone()), ..joined };
        }
        let of_gaps =
            Self { levels: Some(Levels::of_gaps().into()), shares: vec![1.0], ..Self::BLANK };
        let parts = parts.map(|own| if own.levels.is_some() { own } else { &of_gaps });
        let [ours, theirs] = parts.map(|own| own.levels.as_deref().unwrap_or(like));
        let levels = ours.joined(theirs);
        joined.shares = vec![0.0; levels.count()];
        for ((own, names), share) in
            parts.into_iter().zip([ours.names(), theirs.names()]).zip(shares)
        {
            let places = names.iter().filter_map(|name| levels.places().get(name));
            places.zip(&own.shares).for_each(|(place, own)| joined.shares[place] += own * share);
        }
        Self { levels: Some(levels.into()), ..joined }
    }
}

impl ProfileSums {
    fn of_levels(inputs: &Inputs, input: usize, rows: &Selection, weights: &[f64]) -> Self {
        let mut sums = vec![0.0; 1 + inputs.gap_code(input)];
        inputs.codes(input, rows).zip(weights).for_each(|(code, weight)| sums[code] += weight);
        Self { weights: sums, numbers: Profile::BLANK }
    }

    fn of_numbers(values: &[f64], weights: &[f64]) -> Self {
        let counted = || values.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
        let mut numbers = Profile::BLANK;
        let origin = counted().map(|(&x, _)| x).find(|x| x.is_finite()).unwrap_or(NO_MEAN);
        let mut sum = 0.0;
        for (&x, &weight) in counted() {
            numbers.has_gaps |= x.is_nan();
            numbers.observed += if x.is_finite() { weight } else { 0.0 };
            sum += if x.is_finite() { weight * (x - origin) } else { 0.0 };
        }
        numbers.mean = origin + sum / numbers.observed;
        Self { weights: Vec::new(), numbers }
    }

    fn add(&mut self, other: &Self) {
        self.weights.resize(other.weights.len(), 0.0);
        self.weights.iter_mut().zip(&other.weights).for_each(|(sum, weight)| *sum += weight);
        self.numbers.add_numbers(&other.numbers);
    }

    /// That of a category, among rows of this `weight`.
    fn into_levels(self, inputs: &Inputs, input: usize, weight: f64) -> Profile {
        if self.weights.is_empty() {
            return Profile::of_unlisted_levels();
        }
        let dictionary = inputs.dictionary_with_gap(input);
        let is_used: Vec<_> = self.weights.iter().map(|&own| own > 0.0).collect();
        let levels = Levels::of(&dictionary, &is_used);
        let mut shares = vec![0.0; levels.count()];
        for (entry, own) in dictionary.entries.iter().zip(self.weights) {
            let place = entry.as_ref().and_then(|name| levels.places().get(name));
            place.inspect(|&place| shares[place] += own / weight);
        }
        Profile { levels: Some(levels.into()), shares, ..Profile::BLANK }
    }
}

/// Whether each input has a column for each of its levels, should it be a category.
fn in_products(formula: &Formula) -> Vec<bool> {
    let mut is_listed = vec![false; formula.right.inputs.len()];
    for (term, _) in formula.all_terms().filter(|&(term, _)| formula.is_product(term)) {
        formula
            .variables_of(term)
            .filter_map(Variable::column)
            .for_each(|input| is_listed[input] = true);
    }
    is_listed
}

impl Profiles {
    /// `None` if no row counts. The weights are in units of 2 to the power of `weight_exponent`.
    pub fn of(
        formula: &Formula,
        inputs: &Inputs,
        is_category: &[bool],
        weigh: Weigh,
        weight_exponent: i32,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let can_fill = inputs.fills.is_some();
        let given = Inputs::unfilled(inputs.table);
        let is_listed = in_products(formula);
        let is_read = |&j: &usize| if is_category[j] { is_listed[j] } else { can_fill };
        let read: Vec<_> = (0..is_category.len()).filter(is_read).collect();
        let in_chunk = |range: Range<usize>| {
            let weights = weigh(range.clone())?;
            let rows = &Selection::Run(range);
            let of_input = |&j: &usize| {
                if is_category[j] {
                    return ProfileSums::of_levels(inputs, j, rows, &weights);
                }
                ProfileSums::of_numbers(&given.numbers(j, rows), &weights)
            };
            Ok((weights.iter().sum::<f64>(), read.iter().map(of_input).collect::<Vec<_>>()))
        };
        let blank = |_| ProfileSums { weights: Vec::new(), numbers: Profile::BLANK };
        let mut totals: Vec<_> = (0..is_category.len()).map(blank).collect();
        let mut weight = 0.0;
        if !read.is_empty() {
            workers.fold(inputs.table.chunks(), in_chunk, |(own, sums)| {
                weight += own;
                read.iter().zip(sums).for_each(|(&j, sums)| totals[j].add(&sums));
            })?;
            if weight == 0.0 {
                return Ok(None);
            }
        }
        let profile = |(j, sums): (usize, ProfileSums)| {
            if is_category[j] {
                return sums.into_levels(inputs, j, weight);
            }
            let observed = if can_fill { sums.numbers.observed / weight } else { 0.0 };
            Profile { observed, ..sums.numbers }
        };
        let inputs = totals.into_iter().enumerate().map(profile).collect();
        Ok(Some(Self { inputs, can_fill, weight, weight_exponent }))
    }

    /// Of the rows of both, whose inputs are in one order.
    #[must_use]
    pub fn joined(&self, other: &Self) -> Self {
        let weight_exponent = self.weight_exponent.max(other.weight_exponent);
        let in_unit = |own: &Self| own.weight * 2f64.powi(own.weight_exponent - weight_exponent);
        let weight = in_unit(self) + in_unit(other);
        let shares =
            [self, other].map(|own| if weight > 0.0 { in_unit(own) / weight } else { 0.0 });
        let pairs = self.inputs.iter().zip(&other.inputs);
        let inputs = pairs.map(|pair| Profile::joined(pair.into(), shares)).collect();
        Self { inputs, can_fill: self.can_fill, weight, weight_exponent }
    }

    /// With the means that the same inputs have under other weights. A column that those leave no
    /// value keeps its mean.
    pub fn with_means_of(&self, x: &Table, weights: &[f64], workers: &Workers) -> Result<Self> {
        let given = Inputs::unfilled(x);
        let gapped: Vec<_> = (0..self.inputs.len()).filter(|&j| self.inputs[j].has_gaps).collect();
        let in_chunk = |range: Range<usize>| {
            let weights = &weights[range.clone()];
            let rows = &Selection::Run(range);
            let of_input =
                |&j: &usize| ProfileSums::of_numbers(&given.numbers(j, rows), weights).numbers;
            Ok(gapped.iter().map(of_input).collect::<Vec<_>>())
        };
        let mut totals = vec![Profile::BLANK; gapped.len()];
        workers.fold(x.chunks(), in_chunk, |parts| {
            totals.iter_mut().zip(&parts).for_each(|(total, part)| total.add_numbers(part));
        })?;
        let mut profiles = self.clone();
        for (&j, total) in gapped.iter().zip(totals).filter(|(_, total)| total.observed > 0.0) {
            profiles.inputs[j].mean = total.mean;
        }
        Ok(profiles)
    }

    pub fn means(&self) -> Vec<f64> {
        self.inputs.iter().map(|own| own.mean).collect()
    }

    /// Whether some row had this level of an input, or this gap among its numbers.
    pub(super) fn has_level(&self, input: usize, level: &str) -> bool {
        let own = &self.inputs[input];
        match &own.levels {
            Some(levels) => levels.places().get(level).is_some(),
            None => own.has_gaps && level == GAP_LEVEL,
        }
    }
}
