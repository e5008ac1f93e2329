//! Statements that a combination of coefficients has some value, and which of them can be tested.

use std::collections::BTreeMap;

use super::covariance::{Covariance, Entries};
use super::meat::terms_of;
use crate::error::{Error, Result};
use crate::kernels::Workers;

/// Null vectors are right to a far smaller share than this.
const NULL_ROUNDING: f64 = 1e-8;
/// The user's weights are right to float64's rounding.
const WEIGHT_ROUNDING: f64 = 1e-13;

#[derive(Clone)]
pub struct Restriction {
    /// With the intercept at 0.
    pub weights: Entries,
    pub value: f64,
}

impl Restriction {
    /// That each of these coefficients is 0.
    pub fn zeros(entries: impl Iterator<Item = usize>) -> Vec<Self> {
        entries.map(|entry| Self { weights: vec![(entry, 1.0)], value: 0.0 }).collect()
    }
}

/// A sparse sum. Beside each entry is the size of its terms, which shows whether they cancelled.
#[derive(Default)]
struct Sum(BTreeMap<usize, [f64; 2]>);

impl Sum {
    fn add(&mut self, factor: f64, terms: &[(usize, f64)]) {
        for &(place, term) in terms {
            let [sum, size] = self.0.entry(place).or_default();
            *sum += factor * term;
            *size += (factor * term).abs();
        }
    }

    fn get(&self, place: usize, rounding: f64) -> Option<f64> {
        self.0.get(&place).filter(|[sum, size]| sum.abs() > rounding * size).map(|own| own[0])
    }

    fn entries(&self, rounding: f64) -> Entries {
        self.0.keys().filter_map(|&place| Some((place, self.get(place, rounding)?))).collect()
    }
}

/// Adds up the entries that share a place.
pub fn summed(entries: &[(usize, f64)]) -> Entries {
    let mut sum = Sum::default();
    sum.add(1.0, entries);
    sum.entries(0.0)
}

/// For each row that earlier ones span, the combination of it and them that is 0. Gaussian elimination.
fn relations(rows: &[Entries], rounding: f64, workers: &Workers) -> Result<Vec<Option<Entries>>> {
    struct Pivot {
        place: usize,
        entry: f64,
        row: Entries,
        combination: Entries,
    }

    let mut pivots: Vec<Pivot> = Vec::new();
    let of_row = |(i, given): (usize, &Entries)| {
        workers.check()?;
        let mut row = Sum::default();
        let mut combination = Sum::default();
        row.add(1.0, given);
        combination.add(1.0, &[(i, 1.0)]);
        for pivot in &pivots {
            if let Some(entry) = row.get(pivot.place, rounding) {
                row.add(-entry / pivot.entry, &pivot.row);
                combination.add(-entry / pivot.entry, &pivot.combination);
            }
        }
        let row = row.entries(rounding);
        let combination = combination.entries(rounding);
        let Some(&(place, entry)) = row.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))
        else {
            return Ok(Some(combination));
        };
        pivots.push(Pivot { place, entry, row, combination });
        Ok(None)
    };
    rows.iter().enumerate().map(of_row).collect()
}

/// Leaves out those that follow from earlier ones, and refuses any that contradicts them.
pub fn independent(all: Vec<Restriction>, workers: &Workers) -> Result<Vec<Restriction>> {
    let rows: Vec<_> = all.iter().map(|own| own.weights.clone()).collect();
    let relations = relations(&rows, WEIGHT_ROUNDING, workers)?;
    for relation in relations.iter().flatten() {
        let mut value = Sum::default();
        for &(i, factor) in relation {
            value.add(factor, &[(0, all[i].value)]);
        }
        if value.get(0, WEIGHT_ROUNDING).is_some() {
            return Err(Error::Mismatch(
                "test got hypotheses that can't all hold, whatever the coefficients are; leave out \
                 one that the others decide, or change value"
                    .into(),
            ));
        }
    }
    Ok(all.into_iter().zip(relations).filter(|own| own.1.is_none()).map(|own| own.0).collect())
}

/// A basis for the combinations of some restrictions that the data identify. Each comes with the
/// last restriction that is in it, and they are in that order.
pub fn identified_among(
    covariance: &Covariance,
    all: &[Restriction],
    workers: &Workers,
) -> Result<Vec<(usize, Restriction)>> {
    let mut nulls: Vec<_> =
        covariance.null_lines().map(|line| covariance.entries_of(&line)).collect();
    let mut entries = all.iter().flat_map(|own| &own.weights);
    let has_levels = entries.any(|&(entry, _)| entry == 0 || covariance.is_eliminated(entry));
    if let Some(elimination) =
        covariance.elimination().filter(|_| has_levels && covariance.lists_levels)
    {
        for level in elimination.network.spare_levels() {
            let effects = elimination.network.null_vector(&[(level, 1.0)], workers)?;
            nulls.push(covariance.entries_of(&covariance.reduction.null_of_levels(effects)));
        }
    }
    let identified = covariance.identified();
    let steps = |own: &Restriction| {
        let mut steps = Sum::default();
        if own.weights.iter().any(|&(entry, _)| !identified[entry]) {
            for (j, null) in nulls.iter().enumerate() {
                terms_of(null, &own.weights).for_each(|term| steps.add(1.0, &[(j, term)]));
            }
        }
        steps.entries(NULL_ROUNDING)
    };
    let steps: Vec<_> = all.iter().map(steps).collect();
    let combined = |combination: Entries| {
        let mut weights = Sum::default();
        for &(i, factor) in &combination {
            weights.add(factor, &all[i].weights);
        }
        let value = combination.iter().map(|&(i, factor)| factor * all[i].value).sum();
        Restriction { weights: weights.entries(WEIGHT_ROUNDING), value }
    };
    let relations = relations(&steps, NULL_ROUNDING, workers)?.into_iter().enumerate();
    Ok(relations.filter_map(|(i, relation)| Some((i, combined(relation?)))).collect())
}
