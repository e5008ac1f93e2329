//! Which coefficients `positive`, `bounds` and `sum_to` hold, and whether any answer can meet them.

use std::collections::HashMap;

use super::schema::{Kind, Schema};
use crate::error::{Error, Result};
use crate::kernels::TwoWord;
use crate::label::Label;
use crate::settings::{Bounds, Constraint, Limits, Settings, Solver};
use crate::table::listing;

impl Constraint {
    /// That of a numeric column which no name picks out.
    pub fn on_numbers(settings: &Settings) -> Self {
        let mut limits = Limits::of_sides([settings.positive.then_some(0.0), None]);
        if let Some(Bounds::Shared(shared)) = settings.bounds {
            limits = limits.within(shared);
        }
        Self { limits, is_summed: settings.sum_to.is_some() }
    }
}

impl Schema {
    /// For each feature that has a coefficient. A level is free, and so is a difference between
    /// levels that no name picks out: otherwise the fit would depend on which one is the baseline.
    pub(crate) fn constraints(&self, settings: &Settings) -> Vec<Constraint> {
        let is_contrast = |j: usize| {
            self.expansion().is_some_and(|own| {
                own.features[j].is_contrast && !own.features[j].parts().is_empty()
            })
        };
        let of_numbers = Constraint::on_numbers(settings);
        let unnamed =
            |j| if is_category(self, j) || is_contrast(j) { Constraint::FREE } else { of_numbers };
        let mut all: Vec<_> = (0..self.features.count - self.spares()).map(unnamed).collect();

        if let Some(Bounds::Named(by_name)) = &settings.bounds {
            let features = features_by_name(self);
            for (name, &limits) in by_name {
                for &j in features.get(name).into_iter().flatten() {
                    all[j].limits = all[j].limits.within(limits);
                }
            }
        }
        all
    }
}

fn is_category(schema: &Schema, feature: usize) -> bool {
    matches!(schema.kind(feature), Kind::Category(_))
}

/// The numeric features that each name stands for. A term's leaves out the indicators of its gaps.
fn features_by_name(schema: &Schema) -> HashMap<String, Vec<usize>> {
    let own_names = schema.feature_names();
    let term_names = schema.term_names();
    let is_numbered = schema.inputs().features.labels.is_none() && schema.formula().is_none();
    let mut features: HashMap<_, Vec<_>> = HashMap::new();
    for j in (0..schema.features.count - schema.spares()).filter(|&j| !is_category(schema, j)) {
        let mut names = vec![own_names[j].clone()];
        if !schema.expansion().is_some_and(|own| own.marks_gaps(j)) {
            let term = schema.term_of(j);
            names.extend(term_names.get(term).cloned());
            names.extend(is_numbered.then(|| term.to_string()));
        }
        for name in names {
            features.entry(name).or_default().push(j);
        }
    }
    features
}

/// While a stream `may_grow`, a new level or gap can still bring it more numeric coefficients.
pub fn check_constraints(settings: &Settings, schema: &Schema, may_grow: bool) -> Result<()> {
    if settings.bounds.is_none() && settings.sum_to.is_none() {
        return Ok(());
    }
    if let Some(Bounds::Named(by_name)) = &settings.bounds {
        let features = features_by_name(schema);
        let may_come = |name: &str| may_grow && name.contains('[');
        if let Some(name) =
            by_name.keys().find(|&name| !features.contains_key(name) && !may_come(name))
        {
            return Err(unknown(name, schema));
        }
    }

    let all = schema.constraints(settings);
    if let Some(j) = all.iter().position(|own| !own.limits.can_be_met()) {
        let name = Label::Name(schema.feature_names().swap_remove(j));
        let Limits { low, high } = all[j].limits;
        let (cause, remedy) = if settings.positive {
            ("bounds and positive=True", "set positive=False")
        } else {
            ("bounds", "name it only once")
        };
        return Err(Error::Mismatch(format!(
            "{cause} ask for the coefficient of {name} to be at least {low:?} and at most {high:?}; widen its bounds, or {remedy}"
        )));
    }
    // SGD solves after every batch.
    let is_due = !may_grow || settings.solver == Solver::Sgd;
    settings.sum_to.filter(|_| is_due).map_or(Ok(()), |total| check_sum(total, &all))
}

fn unknown(name: &str, schema: &Schema) -> Error {
    let names = schema.feature_names();
    let is_among_levels = schema.categories().any(|(j, _)| {
        name.strip_prefix(&names[j]).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
    });
    let name = Label::Name(name.into());
    if is_among_levels {
        return Error::Mismatch(format!(
            "bounds names {name}, but a category's levels can't be bounded, since their coefficients \
             depend on the baseline; leave it out, or give the level a numeric column of 0 and 1"
        ));
    }
    let numbers = (0..names.len() - schema.spares()).filter(|&j| !is_category(schema, j));
    let known = listing(numbers.map(|j| Label::Name(names[j].clone())));
    Error::Mismatch(format!(
        "bounds names {name}, which is no numeric column, term or coefficient; leave it out, or name one of [{known}]"
    ))
}

fn check_sum(total: f64, all: &[Constraint]) -> Result<()> {
    let summed = || all.iter().filter(|own| own.is_summed).map(|own| own.limits);
    let count = summed().count();
    if count == 0 {
        return Err(Error::setting("sum_to", total, "None, since X has no numeric column"));
    }
    // Ten bounds of 0.1 are meant to allow a sum of 1, however they round.
    let reach = |side: fn(Limits) -> f64| {
        let sum: TwoWord = summed().map(|own| TwoWord::from(side(own))).sum();
        let size: f64 = summed().map(|own| side(own).abs()).sum();
        if size.is_finite() {
            (sum.hi, 2.0 * f64::EPSILON * size)
        } else {
            (summed().map(side).sum(), 0.0)
        }
    };
    let (least, rounding_below) = reach(|own| own.low);
    let (most, rounding_above) = reach(|own| own.high);
    let limit = if total < least - rounding_below {
        format!("at least {least:?}")
    } else if total > most + rounding_above {
        format!("at most {most:?}")
    } else {
        return Ok(());
    };
    Err(Error::Mismatch(format!(
        "sum_to={total:?} can't be met: within their bounds, the {count} numeric coefficient(s) add up to {limit}; \
         change sum_to, or widen the bounds"
    )))
}
