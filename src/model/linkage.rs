//! Predictions among levels that are not all linked.
//!
//! The data tell two categories' effects apart only within a connected set. So a row with levels
//! from two sets has no prediction, and a new level gets the mean effect of its own set.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use crate::design::Coding;
use crate::fitting::Fit;
use crate::kernels::{dot, largest_size};
use crate::settings::{Settings, Unseen};
use crate::state::{ConnectedSets, Layout};
use crate::table::{Indicators, Slot, Table};

/// Backfitting ends once a round moves no mean by this share of the effects, or after the most rounds.
const SETTLED: f64 = 1e-15;
const MOST_ROUNDS: usize = 1000;

pub struct Linkage<'a> {
    fit: &'a Fit,
    layout: Layout,
    categories: Vec<Indicators<'a>>,
    /// For each category. A penalty determines its effects, in every set.
    are_penalised: Vec<bool>,
    /// For each category. Gaps that always came together may still come alone, and belong to no set.
    gap_levels: Vec<Option<usize>>,
    means: Mutex<HashMap<Question, Arc<Vec<Vec<f64>>>>>,
}

/// The mean effect of a category's levels, given their sets with some others.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    target: usize,
    category: usize,
    /// Places among the fit's sets.
    pairs: Vec<usize>,
}

/// Which of a pair's two categories is this one, if either is.
fn side(sets: &ConnectedSets, category: usize) -> Option<usize> {
    sets.categories.iter().position(|&own| own == category)
}

impl<'a> Linkage<'a> {
    /// `None` if all the levels are linked. X has its own codes.
    pub fn new(
        fit: &'a Fit,
        coding: &Coding,
        settings: &Settings,
        x: &'a Table<'a>,
        unseen: Unseen,
    ) -> Option<Self> {
        (!fit.sets.is_empty()).then(|| Self {
            fit,
            layout: coding.layout(),
            categories: coding.by_level(x, unseen),
            are_penalised: coding
                .schema
                .categories()
                .map(|(j, _)| settings.alpha_of(coding.schema.term_of(j)) > 0.0)
                .collect(),
            gap_levels: coding.schema.categories().map(|(_, own)| own.gap_level()).collect(),
            means: Mutex::default(),
        })
    }

    /// For predictions in which a new level has the mean effect of all its category's. `add` takes a
    /// row's offset, a category, and what to add to its effect: NaN where that is not linked.
    pub fn amend(&self, rows: Range<usize>, target: usize, mut add: impl FnMut(usize, usize, f64)) {
        let read = |category: &Indicators| {
            let mut slots = vec![0; rows.len()];
            category.visit(rows.clone(), |i, slot| slots[i] = slot);
            slots
        };
        let slots: Vec<_> = self.categories.iter().map(read).collect();
        let set_of = |sets: &ConnectedSets, side: usize, i: usize| {
            let category = sets.categories[side];
            let level =
                Some(slots[category][i]).filter(|&own| Some(own) != self.gap_levels[category])?;
            sets.of_levels[side].get(level).copied()
        };
        for sets in &self.fit.sets {
            if sets.categories.iter().any(|&own| self.are_penalised[own]) {
                continue;
            }
            for i in 0..rows.len() {
                if set_of(sets, 0, i).zip(set_of(sets, 1, i)).is_some_and(|(a, b)| a != b) {
                    sets.categories.iter().for_each(|&category| add(i, category, f64::NAN));
                }
            }
        }
        for (category, own) in self.categories.iter().enumerate() {
            let is_new = |&i: &usize| slots[category][i] == own.number(Slot::Mean);
            for i in (0..rows.len()).filter(is_new) {
                let known = |(pair, sets): (usize, &ConnectedSets)| {
                    Some((pair, set_of(sets, 1 - side(sets, category)?, i)? as usize))
                };
                let (pairs, sets): (Vec<_>, Vec<_>) =
                    self.fit.sets.iter().enumerate().filter_map(known).unzip();
                let means = self.means(Question { target, category, pairs });
                add(i, category, means.iter().zip(sets).map(|(means, set)| means[set]).sum());
            }
        }
    }

    fn means(&self, question: Question) -> Arc<Vec<Vec<f64>>> {
        let mut known = self.means.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(question).or_insert_with_key(|own| Arc::new(self.backfit(own))).clone()
    }

    /// For each pair, what each of its sets adds to the mean effect. Sets that cross each other share
    /// that as in a regression of the effects on them.
    fn backfit(&self, Question { target, category, pairs }: &Question) -> Vec<Vec<f64>> {
        let placement = &self.layout.categories[*category];
        let means = self.fit.means.iter().flatten();
        let mut shares: Vec<_> =
            means.skip(placement.coefs.start).take(placement.coefs.len()).copied().collect();
        let mut effects: Vec<_> =
            placement.coefs.clone().map(|j| self.fit.coef[(*target, j)]).collect();
        if placement.has_baseline() {
            shares.insert(0, (1.0 - shares.iter().sum::<f64>()).max(f64::EPSILON));
            effects.insert(0, 0.0);
        }
        let mean = dot(&shares, &effects);
        let size = largest_size(&effects);
        for effect in &mut effects {
            *effect -= mean;
        }
        let all: Vec<_> = pairs.iter().map(|&pair| &self.fit.sets[pair]).collect();
        let mut found: Vec<_> = all.iter().map(|sets| vec![0.0; sets.count]).collect();
        for _ in 0..MOST_ROUNDS {
            let mut largest = 0.0f64;
            for (sets, found) in all.iter().zip(&mut found) {
                let of_levels = &sets.of_levels[side(sets, *category).unwrap_or(0)];
                let mut totals = vec![0.0; sets.count];
                let mut weights = vec![0.0; sets.count];
                for ((&set, share), effect) in of_levels.iter().zip(&shares).zip(&effects) {
                    totals[set as usize] += share * effect;
                    weights[set as usize] += share;
                }
                for ((total, weight), found) in totals.iter_mut().zip(weights).zip(found) {
                    *total = if weight > 0.0 { *total / weight } else { 0.0 };
                    *found += *total;
                    largest = largest.max(total.abs());
                }
                effects
                    .iter_mut()
                    .zip(of_levels)
                    .for_each(|(effect, &set)| *effect -= totals[set as usize]);
            }
            if largest <= SETTLED * size {
                break;
            }
        }
        found
    }
}
